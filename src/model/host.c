#include "model/host.h"

#include <stdlib.h>

#include "base/cpus.h"
#include "base/fs.h"
#include "base/json.h"
#include "config/sources.h"
#include "model/programs.h"

enum { FIRST_WORKER_ID = 9000 }; /* as in TorchServe */

char *td_host_find_python(const td_host *h, const td_settings *settings, td_error *err) {
    const char *chosen = td_text(settings, TD_S_PYTHON);
    char *found = NULL;
    if (*chosen) {
        found = td_named_python(chosen);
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
    char *invoked = td_find_program(command);
    if (invoked) h->command_dir = td_dir_name(invoked);
    free(invoked);
    char *smi = td_find_program("nvidia-smi");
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
