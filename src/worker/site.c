#include "worker/site.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>

#include "base/fs.h"

static const char ANY_PYTHON[] = "python3*";

/* Where installers put packages below a prefix: a folder, then pythonX.Y, then a folder. */
static const struct {
    const char *lib, *packages;
} LAYOUTS[] = {
    {"local/lib", "dist-packages"},   /* pip on Debian */
    {"local/lib64", "site-packages"}, /* pip on Fedora */
    {"local/lib", "site-packages"},   {"lib64", "site-packages"},
    {"lib", "site-packages"}, /* venv, conda, pyenv and the user's site */
};

void td_sites_fini(td_sites *sites) {
    td_arena_fini(&sites->arena);
    sites->count = 0;
}

/* Moves an allocated string into the arena. */
static const char *keep(td_arena *arena, char *text) {
    const char *kept = td_arena_copy(arena, td_str_of(text)).ptr;
    free(text);
    return kept;
}

static const char *join(td_sites *sites, const char *folder, td_str name) {
    return keep(&sites->arena, td_format("%s/%.*s", folder, TD_STR_ARG(name)));
}

static const char *parent(td_sites *sites, const char *path) {
    return keep(&sites->arena, td_dir_name(path));
}

static int by_version(const void *a, const void *b) {
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

const char **td_paths_matching(td_arena *arena, const char *folder, const char *pattern) {
    td_buf escaped = {0};
    for (const char *c = folder; *c; c++) {
        if (strchr("*?[\\", *c)) td_buf_add_char(&escaped, '\\');
        td_buf_add_char(&escaped, *c);
    }
    td_buf_printf(&escaped, "/%s", pattern);
    glob_t found = {0};
    size_t count = glob(td_buf_cstr(&escaped), 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    const char **paths = td_arena_alloc(arena, (count + 1) * sizeof *paths);
    for (size_t i = 0; i < count; i++)
        paths[i] = td_arena_copy(arena, td_str_of(found.gl_pathv[i])).ptr;
    paths[count] = NULL;
    qsort(paths, count, sizeof *paths, by_version);
    globfree(&found);
    td_buf_fini(&escaped);
    return paths;
}

/* Empty if it cannot be read. */
static td_str read_text(td_sites *sites, const char *path) {
    td_buf text = {0};
    td_error ignored;
    if (!td_is_file(path) || !td_read_text(path, &text, &ignored)) text.len = 0;
    td_str kept = td_arena_copy(&sites->arena, td_buf_str(&text));
    td_buf_fini(&text);
    return kept;
}

static bool add_folder(td_sites *sites, const char *folder) {
    if (sites->count == TD_MAX_SITE_FOLDERS || !td_is_dir(folder)) return false;
    for (size_t i = 0; i < sites->count; i++)
        if (strcmp(sites->folders[i], folder) == 0) return false;
    sites->folders[sites->count++] = folder;
    return true;
}

/* A site's .pth files name further folders. Their other lines, comments and code, name none. */
static void add_site(td_sites *sites, const char *site) {
    add_folder(sites, site);
    for (const char **file = td_paths_matching(&sites->arena, site, "*.pth"); *file; file++) {
        for (td_str lines = read_text(sites, *file); lines.len;) {
            td_str line = td_str_trim(td_str_cut(&lines, '\n'));
            if (!line.len) continue;
            add_folder(sites, line.ptr[0] == '/' ? td_arena_copy(&sites->arena, line).ptr
                                                 : join(sites, site, line));
        }
    }
}

/* `version` is a pattern such as "python3.11". */
static void add_layouts(td_sites *sites, const char *prefix, const char *version) {
    for (size_t i = 0; i < TD_COUNT(LAYOUTS); i++) {
        char *pattern = td_format("%s/%s/%s", LAYOUTS[i].lib, version, LAYOUTS[i].packages);
        for (const char **site = td_paths_matching(&sites->arena, prefix, pattern); *site; site++)
            add_site(sites, *site);
        free(pattern);
    }
    add_site(sites, join(sites, prefix, TD_STR("lib/python3/dist-packages"))); /* apt */
}

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static void add_user_site(td_sites *sites, const char *version) {
    const char *base = variable("PYTHONUSERBASE"), *home = variable("HOME");
    if (!base && home) base = join(sites, home, TD_STR(".local"));
    if (base && !variable("PYTHONNOUSERSITE")) add_layouts(sites, base, version);
}

static td_str venv_value(td_str config, const char *key) {
    while (config.len) {
        td_str line = td_str_cut(&config, '\n');
        if (td_str_is_i(td_str_trim(td_str_cut(&line, '=')), key)) return td_str_trim(line);
    }
    return TD_STR("");
}

static bool is_venv(td_sites *sites, const char *prefix) {
    return td_is_file(join(sites, prefix, TD_STR("pyvenv.cfg")));
}

static void add_environment(td_sites *sites, const char *prefix, const char *version) {
    if (is_venv(sites, prefix)) {
        add_layouts(sites, prefix, ANY_PYTHON);
        td_str config = read_text(sites, join(sites, prefix, TD_STR("pyvenv.cfg")));
        td_str home = venv_value(config, "home");
        if (!td_str_is_i(venv_value(config, "include-system-site-packages"), "true") || !home.len)
            return;
        prefix = parent(sites, td_arena_copy(&sites->arena, home).ptr);
    }
    add_user_site(sites, version);
    add_layouts(sites, prefix, version);
}

void td_sites_add_prefix(td_sites *sites, const char *prefix) {
    add_environment(sites, prefix, ANY_PYTHON);
}

/* pyenv chooses by a variable, then by a file in or above the user's folder, then by its own. */
static td_str pyenv_choice(td_sites *sites, const char *root) {
    td_str choice = td_str_of(variable("PYENV_VERSION"));
    for (const char *dir = variable("PWD"); !choice.len && dir && dir[0] == '/' && dir[1];
         dir = parent(sites, dir))
        choice = read_text(sites, join(sites, dir, TD_STR(".python-version")));
    if (!choice.len) choice = read_text(sites, join(sites, root, TD_STR("version")));
    choice = td_str_trim(choice);
    return (td_str){choice.ptr, strcspn(choice.ptr, ": \r\n")};
}

static const char *pyenv_prefix(td_sites *sites, const char *root) {
    td_str choice = pyenv_choice(sites, root);
    if (!choice.len || td_str_is(choice, "system")) return "/usr";
    const char *versions = join(sites, root, TD_STR("versions"));
    const char *prefix = join(sites, versions, choice);
    if (td_is_dir(prefix)) return prefix;
    /* "3.11" stands for the newest 3.11.x. */
    const char *pattern = keep(&sites->arena, td_format("%.*s.*", TD_STR_ARG(choice)));
    for (const char **at = td_paths_matching(&sites->arena, versions, pattern); *at; at++)
        prefix = *at;
    return prefix;
}

void td_sites_add_interpreter(td_sites *sites, const char *python) {
    /* A relative entry would mean the model's folder, and a model may not bring its own runtime. */
    for (td_str path = td_str_of(variable("PYTHONPATH")); path.len;) {
        td_str entry = td_str_cut(&path, ':');
        if (td_str_starts_i(entry, "/")) add_folder(sites, td_arena_copy(&sites->arena, entry).ptr);
    }
    char real[PATH_MAX];
    if (!*python || !realpath(python, real)) return;
    const char *name = strrchr(real, '/') + 1;
    const char *version = td_str_starts_i(td_str_of(name), "python3.") ? name : ANY_PYTHON;
    const char *bin = parent(sites, python), *prefix = parent(sites, bin);
    /* A venv's interpreter is a link out of it, so only other links are followed. */
    if (td_str_is(td_base_name(bin), "shims") && td_is_dir(join(sites, prefix, TD_STR("versions"))))
        prefix = pyenv_prefix(sites, prefix);
    else if (!is_venv(sites, prefix))
        prefix = parent(sites, parent(sites, real));
    add_environment(sites, prefix, version);
}
