#include "model/programs.h"

#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fs.h"

/* Links are kept: a virtual environment's interpreter is one, and goes by its own path. */
static char *program_in(td_str dir, const char *name) {
    char *path = td_format("%.*s%s%s", TD_STR_ARG(dir), dir.len ? "/" : "", name);
    char *found = td_is_file(path) && access(path, X_OK) == 0 ? td_absolute_path(path) : NULL;
    free(path);
    return found;
}

char *td_find_program(const char *name) {
    if (strchr(name, '/')) return program_in(TD_STR(""), name);
    const char *path = getenv("PATH");
    char *found = NULL;
    for (td_str dirs = td_str_of(path ? path : "/usr/local/bin:/usr/bin:/bin"); !found && dirs.len;)
        found = program_in(td_str_cut(&dirs, ':'), name);
    return found;
}

static char *python_in(const char *dir) {
    char *found = program_in(td_str_of(dir), "python3");
    return found ? found : program_in(td_str_of(dir), "python");
}

/* A new string: the first path that matches `pattern` in the folder above `bin`; or NULL. */
static char *match_above(const char *bin, const char *pattern) {
    td_buf whole = {0};
    for (const char *c = bin; *c; c++) td_buf_printf(&whole, "%s%c", *c == '/' ? "" : "\\", *c);
    td_buf_printf(&whole, "/../%s", pattern);
    glob_t paths = {0};
    bool any = glob(td_buf_cstr(&whole), GLOB_BRACE, NULL, &paths) == 0;
    char *found = any ? td_strdup(paths.gl_pathv[0]) : NULL;
    globfree(&paths);
    td_buf_fini(&whole);
    return found;
}

static char *python_of_environment(const char *bin) {
    char *mark = match_above(bin, "{pyvenv.cfg,conda-meta,lib*/*/*-packages/torchd-compat.pth}");
    char *found = mark ? python_in(bin) : NULL;
    free(mark);
    return found;
}

/* Outside an environment, as after `pip install --user`, several versions share one `bin`. */
static char *python_of_pip(const char *bin) {
    char *info = match_above(bin, "lib*/python3.*/*-packages/torchd-*.dist-info");
    if (!info) return NULL;
    char *site = td_dir_name(info), *folder = td_dir_name(site);
    char *name = td_str_dup(td_base_name(folder)), *found = program_in(td_str_of(bin), name);
    if (!found) found = td_find_program(name);
    free(info);
    free(site);
    free(folder);
    free(name);
    return found;
}

char *td_default_python(const char *command_dir, const char *lib_dir) {
    char *lib = td_dir_name(lib_dir), *prefix = td_dir_name(lib);
    char *bin = td_format("%s/bin", prefix);
    /* A link in an environment means that one. A link in /usr/local/bin means where it leads. */
    char *found = command_dir ? python_of_environment(command_dir) : NULL;
    if (!found) found = python_of_environment(bin);
    if (!found) found = python_of_pip(bin);
    if (!found && command_dir) found = python_in(command_dir);
    if (!found) found = td_find_program("python3");
    free(lib);
    free(prefix);
    free(bin);
    return found;
}

char *td_named_python(const char *name) {
    char *found = td_find_program(name);
    return found ? found : program_in(td_str_of(name), "bin/python");
}

char *td_find_lib_dir(td_error *err) {
    char *binary = realpath("/proc/self/exe", NULL);
    char *bin = td_dir_name(binary ? binary : ".");
    /* The helper programs lie in that folder themselves. */
    bool inside = td_str_ends_i(td_str_of(bin), "/lib/torchd");
    char *path = inside ? td_strdup(bin) : td_format("%s/../lib/torchd", bin);
    char *lib = realpath(path, NULL);
    if (!lib)
        td_fail(err, TD_INTERNAL,
                "%s is missing; move the binary with its lib folder, or link to it instead", path);
    free(binary);
    free(bin);
    free(path);
    return lib;
}
