#include "export/source.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "archive/runner.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/log.h"
#include "cli/archiver.h"

static const atomic_bool never_cancelled;

static bool is_loose(const td_export_request *r) {
    static const char *const suffixes[] = {".pt", ".pth", ".ts", ".bin", ".pt2", ".so", ".onnx"};
    bool loose = td_export_flag(r, TD_EXPORT_MODEL_FILE) != NULL;
    for (size_t i = 0; !loose && i < TD_COUNT(suffixes); i++)
        loose = td_is_file(r->model) && td_str_ends_i(td_str_of(r->model), suffixes[i]);
    return loose;
}

static void warn(const char *message) {
    td_log(TD_WARN, "%s", message);
}

/* Lays loose files out as the archiver would, so that they load as an archive's do. */
static bool gather(const td_export_request *r, const char *path, td_error *err) {
    const char *model_file = td_export_flag(r, TD_EXPORT_MODEL_FILE);
    const char *namesake = r->model ? r->model : model_file;
    char *name = td_name_from_path(namesake), *dot = strrchr(name, '.');
    /* A suffix that the server does not know, such as .pth, is still there. */
    if (dot && strlen(name) == td_base_name(namesake).len) *dot = '\0';
    json_t *model = json_pack("{ss}", "modelName", name);
    json_t *manifest = json_pack("{so}", "model", model);
    td_contents c = {.target = path, .warn = warn};
    bool ok =
        td_archiver_add(&c, model, "modelFile", model_file, err) &&
        td_archiver_add(&c, model, "serializedFile", r->model, err) &&
        td_contents_add_extras(&c, td_export_flag(r, TD_EXPORT_EXTRA_FILES), false, err) &&
        td_archiver_add(&c, model, "configFile", td_export_flag(r, TD_EXPORT_CONFIG_FILE), err);
    td_buf text = {0};
    td_json_write(&text, manifest, 0);
    td_contents_add_text(&c, "MAR-INF/MANIFEST.json", td_buf_str(&text));
    td_pack_args args = {.format = TD_PACK_FOLDER, .cancelled = &never_cancelled};
    ok = ok && td_contents_settle(&c, err) && td_pack(&c, path, &args, err);
    td_buf_fini(&text);
    td_contents_fini(&c);
    json_decref(manifest);
    free(name);
    return ok;
}

bool td_export_open(td_package *p, const td_export_request *r, const td_settings *settings,
                    const char *folder, td_error *err) {
    *p = (td_package){0};
    if (r->model && access(r->model, R_OK) != 0)
        return td_fail(err, TD_NO_MODEL, "cannot read %s: %s", r->model, strerror(errno));
    bool loose = is_loose(r);
    if (!loose && td_str_ends_i(td_str_of(r->model), ".py"))
        return td_fail(err, TD_INVALID, "give an eager model as WEIGHTS --model-file %s", r->model);
    if (!loose &&
        (td_export_flag(r, TD_EXPORT_EXTRA_FILES) || td_export_flag(r, TD_EXPORT_CONFIG_FILE)))
        return td_fail(err, TD_INVALID,
                       "%s brings its own files; leave out --extra-files and --config-file",
                       r->model);
    char *path = loose ? td_format("%s/old", folder) : td_strdup(r->model);
    td_package_args args = {.path = path,
                            .name = td_export_flag(r, TD_EXPORT_NAME),
                            .scratch = folder,
                            .limits = {td_number(settings, TD_S_MAX_UNPACKED_SIZE),
                                       &never_cancelled, false,
                                       td_number(settings, TD_S_MAX_UNPACKED_FILES)}};
    bool ok = (!loose || gather(r, path, err)) && td_package_open(p, &args, err);
    /* With no manifest to name the model's file or its handler, they are the server's guesses. */
    if (ok && !p->manifest && !td_package_choose_runner(p, &args, err)) {
        td_package_fini(p);
        ok = false;
    }
    free(path);
    return ok;
}
