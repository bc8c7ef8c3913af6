#include "model/supply.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>

#include "base/bar.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/log.h"

/* The download keeps to its time limit by itself, unless a file system hangs. */
#define DOWNLOAD_GRACE_US (60 * TD_SECOND)

/* A new string of JSON. */
static json_t *absolute(const char *path) {
    char *whole = *path ? td_absolute_path(path) : NULL;
    json_t *text = td_json_text(whole);
    free(whole);
    return text;
}

/* Nobody holds a download's own folder between the helper's exit and its adoption, so it lies in
 * one that the server holds. */
static const char *folder_for_downloads(td_host *host) {
    td_scratch *s = &host->downloads;
    if (s->path && !td_is_dir(s->path)) td_scratch_remove(s); /* a cleaner of /tmp took it */
    td_error ignored; /* the helper says the same, if it needs the folder */
    return s->path || td_scratch_make(s, td_temp_dir(), &ignored) ? s->path : td_temp_dir();
}

td_helper *td_download_start(const td_registry *r, const td_load_args *load, td_supplied *done,
                             void *data, td_error *err) {
    td_host *host = r->host;
    const td_settings *s = load->settings;
    uint64_t timeout_s = td_number(s, TD_S_DOWNLOAD_TIMEOUT);
    json_t *job = json_pack(
        "{so so* so so sb sb sI sI}", "url", td_json_text(load->location), "allowed_urls",
        td_load_is_trusted(load) ? NULL : td_setting_json(s, TD_S_ALLOWED_URLS), "store",
        absolute(td_text(s, TD_S_MODEL_STORE)), "scratch", absolute(folder_for_downloads(host)),
        "sign", load->sign, "stale_is_fine", load->at_startup, "max_bytes",
        (json_int_t)td_number(s, TD_S_MAX_DOWNLOAD_SIZE), "timeout_s", (json_int_t)timeout_s);
    json_object_set_new(job, "has_bar", json_boolean(td_bars_enabled()));
    if (!td_load_is_trusted(load)) json_object_set_new(job, "in_use", td_registry_files(r));
    char *program = td_format("%s/torchd-fetch", host->lib_dir);
    td_helper_args args = {.argv = (char *[]){program, NULL},
                           .cwd = ".",
                           .progress_label = "download",
                           .job = job,
                           .timeout_us = timeout_s * TD_SECOND + DOWNLOAD_GRACE_US,
                           .done = done,
                           .data = data};
    td_helper *helper = td_helper_start(host, &args, err);
    free(program);
    json_decref(job);
    return helper;
}

bool td_download_check(const td_helper_result *result, const char *url, const td_settings *s,
                       td_error *err) {
    const char *warning = td_json_get_text(result->answer, "warning");
    if (warning) td_log(TD_WARN, "An earlier download stands in for %s: %s", url, warning);
    if (!result->problem) return true;
    if (json_is_true(json_object_get(result->answer, "forbidden")))
        return td_fail(err, TD_NO_MODEL, "%s", result->problem);
    if (result->timed_out) {
        td_fail(err, TD_DOWNLOAD_FAILED, "It took longer than download_timeout, %" PRIu64 " s",
                td_number(s, TD_S_DOWNLOAD_TIMEOUT));
    } else {
        td_fail(err, TD_DOWNLOAD_FAILED, "%s%s%s", result->problem, *result->last_lines ? "\n" : "",
                result->last_lines);
    }
    return td_error_prefix(err, "Failed to download archive from: %s. ", url);
}

bool td_install_is_needed(const td_model *m) {
    const td_package *p = &m->package;
    if (!p->requirements) return false;
    bool enabled = td_enabled(&m->settings, TD_S_INSTALL_REQUIREMENTS);
    if (!enabled || p->native)
        td_log(TD_WARN, "The requirements of %s, %s, are not installed: %s", p->name,
               p->requirements,
               p->native ? "it runs without Python"
                         : "set install_py_dep_per_model=true, or see that the workers' "
                           "interpreter has them");
    return enabled && !p->native;
}

td_helper *td_install_start(td_model *m, uint64_t asked_wall_us, td_supplied *done, void *data,
                            td_error *err) {
    const td_settings *s = &m->settings;
    char *python = td_host_find_python(m->host, s, err);
    if (!python) return NULL;
    double not_before = td_enabled(s, TD_S_REFRESH_REQUIREMENTS) ? (double)asked_wall_us / 1e6 : 0;
    json_t *job = json_pack(
        "{so so so so so sf}", "requirements", td_json_text(m->package.requirements), "use_venv",
        td_setting_json(s, TD_S_USE_VENV), "cache", td_setting_json(s, TD_S_REQUIREMENTS_CACHE),
        "temp", absolute(td_temp_dir()), "keep_days",
        td_setting_json(s, TD_S_REQUIREMENTS_CACHE_DAYS), "not_before", not_before);
    char *script = td_format("%s/python/install_requirements.py", m->host->lib_dir);
    td_helper_args args = {.argv = (char *[]){python, script, NULL},
                           .cwd = m->package.dir,
                           .runs_model_code = true,
                           .job = job,
                           .timeout_us = td_number(s, TD_S_INSTALL_TIMEOUT) * TD_SECOND,
                           .done = done,
                           .data = data};
    td_log(TD_INFO, "Looking for the requirements of %s, to install them if they are not cached",
           m->package.name);
    td_helper *helper = td_helper_start(m->host, &args, err);
    free(script);
    free(python);
    json_decref(job);
    return helper;
}

static bool take_install(td_model *m, const json_t *answer, td_error *err) {
    td_package *p = &m->package;
    const char *folder = td_json_get_text(answer, "folder"),
               *path = td_json_get_text(answer, "path");
    int fd = folder && path ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd < 0) return td_fail(err, TD_INSTALL_FAILED, "its folder is gone: %s", strerror(errno));
    flock(fd, LOCK_SH | LOCK_NB);
    p->install_lock_fd = fd;
    *(td_enabled(&m->settings, TD_S_USE_VENV) ? &p->venv_python : &p->packages_dir) =
        td_strdup(path);
    td_log(TD_INFO, "The requirements of %s %s %s", p->name,
           json_is_true(json_object_get(answer, "installed")) ? "are now installed in"
                                                              : "are cached in",
           folder);
    return true;
}

bool td_install_finish(td_model *m, const td_helper_result *result, td_error *err) {
    if (result->timed_out) {
        td_fail(err, TD_INSTALL_FAILED, "it took longer than install_timeout, %" PRIu64 " s",
                td_number(&m->settings, TD_S_INSTALL_TIMEOUT));
    } else if (result->problem) {
        td_fail(err, TD_INSTALL_FAILED, "%s", result->problem);
    } else if (take_install(m, result->answer, err)) {
        return true;
    }
    bool at_venv = json_is_true(json_object_get(result->answer, "at_venv"));
    return td_fail(err, TD_INSTALL_FAILED, "%s failed for model %s: %s%s%s",
                   at_venv ? "Virtual environment creation" : "Custom pip package installation",
                   m->package.name, err->message, *result->last_lines ? "\n" : "",
                   result->last_lines);
}
