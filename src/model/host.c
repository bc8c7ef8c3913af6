#include "model/host.h"

#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/cpus.h"
#include "base/fs.h"
#include "base/json.h"
#include "config/sources.h"

enum { FIRST_WORKER_ID = 9000 }; /* as in TorchServe */

/* Links are kept: a virtual environment's interpreter is one, and finds its packages by its path.
 */
static char *program_in(td_str dir, const char *name) {
    char *path = td_format("%.*s%s%s", TD_STR_ARG(dir), dir.len ? "/" : "", name);
    char *found = td_is_file(path) && access(path, X_OK) == 0 ? td_absolute_path(path) : NULL;
    free(path);
    return found;
}

/* As a shell finds it. */
static char *find_program(const char *name) {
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
    if (!found) found = find_program(name);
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
    if (!found) found = find_program("python3");
    free(lib);
    free(prefix);
    free(bin);
    return found;
}

char *td_host_find_python(const td_host *h, const td_settings *settings, td_error *err) {
    const char *chosen = td_text(settings, TD_S_PYTHON);
    char *found = NULL;
    if (*chosen) {
        found = find_program(chosen);
        if (!found) found = program_in(td_str_of(chosen), "bin/python"); /* an environment */
        if (!found)
            td_fail(err, TD_INTERNAL,
                    "the Python interpreter '%s' is missing or not executable; correct --python, "
                    "TORCHD_PYTHON or the python setting",
                    chosen);
        return found;
    }
    found = td_default_python(h->command_dir, h->lib_dir);
    if (!found) td_fail(err, TD_INTERNAL, "there is no python3 on PATH; name one with --python");
    return found;
}

bool td_host_hides_variable(const td_host *h, td_str name) {
    td_setting id = td_setting_find(offsetof(td_setting_row, env), name);
    if (id == TD_SETTING_COUNT && td_str_starts_i(name, "TS_"))
        id = td_setting_find(offsetof(td_setting_row, key), (td_str){name.ptr + 3, name.len - 3});
    return (id != TD_SETTING_COUNT && td_setting_rows[id].secret) ||
           (h->tracer && td_tracer_hides_variable(h->tracer, name)) ||
           td_pattern_matches(h->hidden_env, name);
}

const char *td_temp_dir(void) {
    static const char *const variables[] = {"TMPDIR", "TEMP", "TMP"};
    for (size_t i = 0; i < TD_COUNT(variables); i++) {
        const char *dir = getenv(variables[i]);
        if (dir && td_is_dir(dir)) return dir;
    }
    return "/tmp";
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

static void read_environments(td_host *h) {
    char *path = td_format("%s/environments", h->lib_dir);
    td_buf text = {0};
    td_error ignored; /* only a build tree has the file */
    td_read_text(path, &text, &ignored);
    for (td_str rest = td_buf_str(&text); rest.len;) {
        td_str line = td_str_cut(&rest, '\n');
        if (line.len) json_array_append_new(h->environments, td_json_str(line));
    }
    td_buf_fini(&text);
    free(path);
}

bool td_host_init(td_host *h, td_loop *loop, const td_settings *settings, const char *command,
                  td_error *err) {
    *h = (td_host){.loop = loop,
                   .metrics = td_metrics_new(),
                   .settings = settings,
                   .environments = json_array(),
                   .cpus = td_cpu_count(),
                   .next_worker_id = FIRST_WORKER_ID};
    td_reaper_init(&h->reaper, loop);
    char *invoked = find_program(command);
    if (invoked) h->command_dir = td_dir_name(invoked);
    free(invoked);
    char *smi = find_program("nvidia-smi");
    td_gpus_init(&h->gpus, settings, smi);
    free(smi);

    h->lib_dir = td_find_lib_dir(err);
    if (!h->lib_dir) return false;
    read_environments(h);
    h->native_log_level = td_native_log_level(settings);
    h->model_settings = td_settings_models_json(settings, err);
    if (!h->model_settings) return false;
    td_tracer_args tracing = {loop, &h->reaper, h->metrics, settings, h->lib_dir};
    if (!td_tracer_new(&tracing, &h->tracer, err)) return false;
    const char *hidden = td_text(settings, TD_S_HIDDEN_ENV_VARS);
    if (*hidden) h->hidden_env = td_pattern_new(hidden, err);
    return !*hidden || h->hidden_env || td_error_prefix(err, "blacklist_env_vars: ");
}

void td_host_fini(td_host *h) {
    td_scratch_remove(&h->downloads);
    td_tracer_free(h->tracer);
    td_reaper_fini(&h->reaper);
    td_metrics_free(h->metrics);
    json_decref(h->model_settings);
    json_decref(h->environments);
    td_pattern_free(h->hidden_env);
    free(h->lib_dir);
    free(h->command_dir);
}
