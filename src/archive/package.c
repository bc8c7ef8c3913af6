#include "archive/package.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "archive/manifest.h"
#include "archive/runner.h"
#include "base/fs.h"
#include "base/url.h"

static bool is_weights_file(const char *file) {
    static const char *const suffixes[] = {".pth", ".safetensors"};
    for (size_t i = 0; i < TD_COUNT(suffixes); i++)
        if (td_str_ends_i(td_str_of(file), suffixes[i])) return true;
    return false;
}

char *td_name_from_path(const char *path) {
    static const char *const suffixes[] = {".mar",     ".war",     ".model", ".tar.gz", ".tgz",
                                           ".mar.zip", ".war.zip", ".zip",   ".tar"};
    td_str base = td_base_name(path);
    if (td_is_url(path)) base = td_str_cut(&base, '?');
    /* "." and ".." have a name too. */
    char *real = td_str_is(base, ".") || td_str_is(base, "..") ? realpath(path, NULL) : NULL;
    if (real) base = td_base_name(real);
    size_t whole_bytes = base.len;
    base = td_without_model_suffix(base);
    for (size_t i = 0; base.len == whole_bytes && i < TD_COUNT(suffixes); i++) {
        if (base.len <= strlen(suffixes[i]) || !td_str_ends_i(base, suffixes[i])) continue;
        base.len -= strlen(suffixes[i]);
    }
    char *name = td_str_dup(base);
    for (char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("-.", *c)) *c = '_';
    free(real);
    return name;
}

char *td_legacy_name_from_path(const char *path) {
    td_str base = td_base_name(path);
    bool keeps_suffix = td_str_ends_i(base, ".tar.gz");
    char *name = keeps_suffix ? td_str_dup(base) : td_name_from_path(path);
    if (td_runs_alone(path)) return name;
    for (char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c)) *c = '_';
    return name;
}

/* Its handler file would pass for a model's. */
static bool check_no_workflow(const td_package *p, const char *path, td_error *err) {
    char *folder = NULL;
    bool is_workflow = p->unpacked.path && !p->manifest &&
                       td_find_entry(p->dir, "WAR-INF", &folder, err) && folder;
    free(folder);
    return !is_workflow ||
           td_fail(err, TD_INVALID_MODEL,
                   "%s is a workflow, not a model: use --workflows, or POST /workflows", path);
}

static bool open_tree(td_package *p, const td_package_args *args, td_error *err) {
    if (td_is_dir(args->path)) {
        p->dir = realpath(args->path, NULL);
        if (!p->dir)
            return td_fail(err, TD_INTERNAL, "cannot open %s: %s", args->path, strerror(errno));
    } else {
        if (!td_scratch_make(&p->unpacked, args->scratch, err)) return false;
        p->dir = td_strdup(p->unpacked.path);
        if (!td_unpack(args->path, p->dir, &args->limits, err)) return false;
    }
    td_enter_wrapper(&p->dir);
    return (td_manifest_read(p, err) &&
            (p->manifest || td_manifest_read_usual_config(p, args->path, err))) ||
           td_fail(err, err->code, "%s (in %s)", err->message, args->path);
}

static void open_lone_file(td_package *p, const char *path) {
    char *absolute = td_absolute_path(path);
    p->dir = td_dir_name(absolute);
    p->model_file = td_str_dup(td_base_name(path));
    free(absolute);
}

static void override(char **field, const char *value) {
    if (!value) return;
    free(*field);
    *field = td_strdup(value);
}

bool td_package_open(td_package *p, const td_package_args *args, td_error *err) {
    *p = (td_package){.config = json_object()};
    bool ok = true;
    if (td_is_file(args->path) && is_weights_file(args->path)) {
        ok = td_fail(err, TD_INVALID_MODEL,
                     "%s holds only weights: pack it with its model's code, using "
                     "torch-model-archiver or torchd export",
                     args->path);
    } else if (td_is_file(args->path) && td_runs_alone(args->path)) {
        open_lone_file(p, args->path);
    } else {
        ok = open_tree(p, args, err) && check_no_workflow(p, args->path, err);
    }
    override(&p->name, args->name);
    override(&p->handler, args->handler);
    override(&p->runtime, args->runtime);
    if (ok && !p->name && p->manifest && args->needs_name)
        ok =
            td_fail(err, TD_INVALID_MODEL,
                    "Model name is not defined. Set modelName in the manifest, or pass model_name");
    if (!p->name) override(&p->name, args->fallback_name);
    if (!p->name) p->name = td_name_from_path(args->path);
    if (!p->version) p->version = td_strdup("1.0");
    if (!p->runtime) p->runtime = td_strdup("python");
    if (!ok) td_package_fini(p);
    return ok;
}

char *td_package_path(const td_package *p, const char *name) {
    return *name == '/' ? td_strdup(name) : td_format("%s/%s", p->dir, name);
}

void td_package_fini(td_package *p) {
    td_scratch_remove(&p->unpacked);
    json_decref(p->manifest);
    json_decref(p->config);
    if (p->packages_dir || p->venv_python) {
        futimens(p->install_lock_fd, NULL); /* its age counts from its last use */
        close(p->install_lock_fd);
    }
    char *texts[] = {p->dir,          p->name,        p->version,       p->runtime,
                     p->handler,      p->model_file,  p->plugin_file,   p->requirements,
                     p->packages_dir, p->venv_python, p->tokenizer_file};
    for (size_t i = 0; i < TD_COUNT(texts); i++) free(texts[i]);
    *p = (td_package){0};
}
