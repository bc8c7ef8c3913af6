#include "archive/package.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "archive/manifest.h"
#include "base/fs.h"

/* The files that a native runtime serves with no handler. */
static const struct {
    const char *suffix, *runtime;
} native_files[] = {
    {".onnx", "onnx"},
    {".pt2", "aoti"},
    {".so", "aoti"},
    {".pt", "torchscript"},
};

static const char *native_runtime_for(const char *file) {
    for (size_t i = 0; i < TD_COUNT(native_files); i++)
        if (td_str_ends_i(td_str_of(file), native_files[i].suffix)) return native_files[i].runtime;
    return NULL;
}

static bool is_python_file(const char *file) {
    return td_str_ends_i(td_str_of(file), ".py");
}

static bool is_torch_file(const char *file) {
    static const char *const suffixes[] = {".pt", ".pth", ".pt2", ".safetensors"};
    for (size_t i = 0; i < TD_COUNT(suffixes); i++)
        if (td_str_ends_i(td_str_of(file), suffixes[i])) return true;
    return false;
}

char *td_name_from_path(const char *path) {
    static const char *const suffixes[] = {".mar", ".model", ".tar.gz", ".tgz", ".zip", ".tar",
                                           ".py",  ".onnx",  ".pt2",    ".so",  ".pt"};
    td_str base = td_base_name(path);
    /* "." and ".." have a name too. */
    char *real = td_str_is(base, ".") || td_str_is(base, "..") ? realpath(path, NULL) : NULL;
    if (real) base = td_base_name(real);
    for (size_t i = 0; i < TD_COUNT(suffixes); i++) {
        if (base.len <= strlen(suffixes[i]) || !td_str_ends_i(base, suffixes[i])) continue;
        base.len -= strlen(suffixes[i]);
        break;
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
    if (is_python_file(path) || native_runtime_for(path)) return name;
    for (char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c)) *c = '_';
    return name;
}

/* The one entry of `dir` that `wanted` accepts; NULL if there are none or several. */
static char *only_entry(const char *dir, bool (*wanted)(const char *name)) {
    td_listing listing;
    td_error ignored;
    td_list_dir(dir, &listing, &ignored);
    const char *found = NULL;
    size_t count = 0;
    for (size_t i = 0; i < listing.count; i++) {
        if (!wanted(listing.names[i])) continue;
        found = listing.names[i];
        count++;
    }
    char *name = count == 1 ? td_strdup(found) : NULL;
    td_listing_fini(&listing);
    return name;
}

static bool is_content(const char *name) {
    return strcmp(name, "__MACOSX") != 0;
}

static bool is_native_file(const char *name) {
    return native_runtime_for(name) != NULL;
}

static bool is_handler_file(const char *name) {
    return td_str_is_i(td_str_of(name), "handler.py");
}

/* A tar.gz wraps its files in one folder, and so does zipping a folder by hand. */
static void enter_wrapper(td_package *p) {
    char *name = only_entry(p->dir, is_content);
    if (!name) return;
    char *inner = td_format("%s/%s", p->dir, name);
    if (td_is_dir(inner) && !td_str_is_i(td_str_of(name), "MAR-INF")) {
        free(p->dir);
        p->dir = td_strdup(inner);
    }
    free(inner);
    free(name);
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
    enter_wrapper(p);
    return td_manifest_read(p, err) ||
           td_fail(err, err->code, "%s (in %s)", err->message, args->path);
}

static void open_lone_file(td_package *p, const char *path) {
    char *absolute = td_absolute_path(path);
    p->dir = td_dir_name(absolute);
    *(is_python_file(path) ? &p->handler : &p->model_file) = td_str_dup(td_base_name(path));
    free(absolute);
}

static void override(char **field, const char *value) {
    if (!value) return;
    free(*field);
    *field = td_strdup(value);
}

bool td_package_choose_runner(td_package *p, const td_package_args *args, td_error *err) {
    static const char *const python_names[] = {"python", "python3"};
    bool known = false;
    for (size_t i = 0; i < TD_COUNT(python_names); i++)
        known |= td_str_is_i(td_str_of(p->runtime), python_names[i]);
    if (!known && args->runtime)
        return td_fail(err, TD_INVALID, "Invalid RuntimeType value: %s", p->runtime);
    if (!known)
        return td_fail(err, TD_INVALID_MODEL,
                       "Runtime is not defined or invalid. %s asks for '%s'; torchd runs 'python'",
                       args->path, p->runtime);

    bool lone_file = !p->unpacked.path && !td_is_dir(args->path);
    if (!p->handler && !lone_file) override(&p->handler, args->default_handler);
    if (!p->handler && !p->model_file) p->handler = only_entry(p->dir, is_handler_file);
    if (!p->handler && !p->model_file) p->model_file = only_entry(p->dir, is_native_file);
    if (!p->handler && !p->model_file) p->handler = only_entry(p->dir, is_python_file);
    if (p->handler) return true;

    p->native = native_runtime_for(p->model_file);
    return p->native || td_fail(err, TD_INVALID_MODEL,
                                "%s has nothing to run: name a handler in MAR-INF/MANIFEST.json, "
                                "add a handler.py, or give the path of the .onnx file itself",
                                args->path);
}

bool td_package_open(td_package *p, const td_package_args *args, td_error *err) {
    *p = (td_package){.config = json_object()};
    bool ok = true;
    if (td_is_file(args->path) && is_torch_file(args->path) && !is_native_file(args->path)) {
        ok = td_fail(err, TD_INVALID_MODEL,
                     "%s is a PyTorch file, which needs a handler: pack both with "
                     "torch-model-archiver, or export the model to ONNX",
                     args->path);
    } else if (td_is_file(args->path) &&
               (is_python_file(args->path) || is_native_file(args->path))) {
        open_lone_file(p, args->path);
    } else {
        ok = open_tree(p, args, err);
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

void td_package_fini(td_package *p) {
    td_scratch_remove(&p->unpacked);
    json_decref(p->manifest);
    json_decref(p->config);
    if (p->packages_dir || p->venv_python) {
        futimens(p->install_lock_fd, NULL); /* its age counts from its last use */
        close(p->install_lock_fd);
    }
    char *texts[] = {p->dir,        p->name,         p->version,      p->runtime,    p->handler,
                     p->model_file, p->requirements, p->packages_dir, p->venv_python};
    for (size_t i = 0; i < TD_COUNT(texts); i++) free(texts[i]);
    *p = (td_package){0};
}
