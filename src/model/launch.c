/* Starting a worker's process: its command, descriptors and first frame. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/json.h"
#include "model/internal.h"

static json_t *worker_settings(const td_settings *s) {
    json_t *object = json_object();
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++)
        if (td_setting_rows[id].for_workers)
            json_object_set_new(object, td_setting_rows[id].key, td_setting_json(s, id));
    return object;
}

static void set_path(json_t *object, const char *key, char *path) {
    json_object_set_new(object, key, td_json_text(path));
    free(path);
}

static void describe_modes(json_t *load, const td_worker *w) {
    static const char *const names[] = {[TD_LANES_IN_TURN] = "batches",
                                        [TD_LANES_STEPPING] = "steps",
                                        [TD_LANES_CONCURRENT] = "async"};
    const td_modes *modes = &w->model->modes;
    json_object_set_new(load, "mode", json_string(names[modes->policy.lanes]));
    /* A second run would change a sequence's state twice, or leave the other ranks behind. */
    if (modes->policy.sequences.most_open || modes->ranks)
        json_object_set_new(json_object_get(load, "settings"),
                            td_setting_rows[TD_S_ISOLATE_BATCH_ERRORS].key, json_false());
    if (modes->ranks)
        json_object_set_new(load, "parallel",
                            json_pack("{ss si si sO}", "type", modes->parallel_type, "ranks",
                                      (int)modes->ranks, "worker_id", (int)w->id, "torchrun",
                                      modes->torchrun));
}

/* A worker runs in the model's folder, which only paths from the model's own files are meant for.
 */
static void describe_language_files(json_t *settings, const td_model *m) {
    static const td_setting files[] = {TD_S_TOKENIZER_FILE, TD_S_CHAT_TEMPLATE};
    for (size_t i = 0; i < TD_COUNT(files); i++) {
        const char *text = td_text(&m->settings, files[i]);
        if (td_source_of(&m->settings, files[i]) != TD_FROM_YAML && td_is_file(text))
            set_path(settings, td_setting_rows[files[i]].key, td_absolute_path(text));
    }
    if (m->package.tokenizer_file && !*td_text(&m->settings, TD_S_TOKENIZER_FILE))
        json_object_set_new(settings, td_setting_rows[TD_S_TOKENIZER_FILE].key,
                            td_json_text(m->package.tokenizer_file));
}

static void describe_native(json_t *load, const td_worker *w) {
    const td_model *m = w->model;
    const td_package *p = &m->package;
    json_object_set_new(load, "runtime", json_string(p->native));
    set_path(load, "plugin",
             p->plugin_file ? td_package_path(p, p->plugin_file)
                            : td_format("%s/runtimes/%s.so", m->host->lib_dir, p->native));
    if (p->model_file) set_path(load, "model_file", td_package_path(p, p->model_file));
    describe_language_files(json_object_get(load, "settings"), m);
    if (p->preset) json_object_set_new(load, "preset", json_string(p->preset));
    json_object_set_new(load, "gpu_required", json_boolean(m->gpus.required && m->gpus.on_gpu));
    const char *level = m->host->native_log_level;
    if (level)
        json_object_set_new(json_object_get(load, "settings"), td_setting_rows[TD_S_LOG_LEVEL].key,
                            json_string(level));
}

static void send_load(td_worker *w, const char *python, bool is_seed) {
    const td_model *m = w->model;
    const td_package *p = &m->package;
    json_t *load =
        json_pack("{so so so sO? sO so sO si so}", "model_name", td_json_text(p->name),
                  "model_version", td_json_text(p->version), "model_dir", td_json_text(p->dir),
                  "manifest", p->manifest, "model_config", p->config, "python",
                  td_json_text(python), "environments", m->host->environments, "threads",
                  (int)td_thread_share(m), "settings", worker_settings(&m->settings));
    if (w->gpu_id != TD_NO_GPU) json_object_set_new(load, "gpu_id", json_integer(w->gpu_id));
    if (p->native) {
        describe_native(load, w);
    } else {
        json_object_set_new(load, "handler", td_json_text(p->handler));
        describe_modes(load, w);
        if (is_seed) json_object_set_new(load, "template", json_string(td_template_kind(m)));
        json_object_set_new(load, "metrics", td_catalog_for_workers(m->host->metrics));
    }
    size_t mark = td_frame_begin(&w->channel.out, TD_FRAME_LOAD, 0);
    td_json_write(&w->channel.out, load, JSON_COMPACT);
    td_frame_end(&w->channel.out, mark);
    td_channel_flush_soon(&w->channel);
    json_decref(load);
}

static bool spawn(td_worker *w, char *python, const td_ends *ends, int to_template, td_error *err) {
    td_model *m = w->model;
    int input = to_template >= 0 ? to_template : open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (input < 0) return td_fail(err, TD_INTERNAL, "cannot start a worker: %s", strerror(errno));
    bool native = m->package.native != NULL;
    char *program =
        td_format("%s/%s", m->host->lib_dir, native ? "torchd-worker" : "python/run_worker.py");
    char *argv[] = {python, "-u", program, w->label, NULL};
    char **env = td_environment_new(w);
    td_spawn args = {
        .argv = native ? argv + 2 : argv,
        .env = env,
        .cwd = m->package.dir,
        .fds = {input, ends->theirs[TD_END_OUT],
                ends->theirs[TD_END_ERR], [TD_WIRE_SOCKET_FD] = ends->theirs[TD_END_SOCKET],
                [TD_WIRE_GATE_FD] = ends->theirs[TD_END_GATE]},
    };
    bool ok = td_child_spawn(&m->host->reaper, &w->child, &args, err);
    if (input != to_template) close(input);
    td_strings_free(env);
    free(program);
    return ok;
}

static size_t max_frame_bytes(const td_settings *s) {
    uint64_t result =
        td_number(s, TD_S_MAX_RESPONSE_SIZE) + 2 * (uint64_t)TD_WIRE_MAX_MESSAGE_BYTES;
    uint64_t payload = td_number(s, TD_S_BATCH_SIZE) * result + (1 << 20);
    return TD_FRAME_HEAD_BYTES + TD_MIN(payload, TD_FRAME_MAX_BYTES);
}

static void connect_to(td_worker *w, td_ends *ends, const char *python, bool is_seed) {
    td_model *m = w->model;
    td_tap_open(&w->out, m->host->loop, ends->ours[TD_END_OUT], TD_INFO, w->label);
    td_tap_open(&w->err, m->host->loop, ends->ours[TD_END_ERR], TD_WARN, w->label);
    td_meters_listen(&m->meters, &w->out);
    w->channel.max_frame_bytes = max_frame_bytes(&m->settings);
    td_channel_open(&w->channel, m->host->loop, ends->ours[TD_END_SOCKET]);
    for (size_t i = 0; i < TD_COUNT(ends->ours); i++) ends->ours[i] = -1;
    w->gate = ends->gate;
    ends->gate = NULL;
    td_pool_pin(w);
    send_load(w, python, is_seed);
}

bool td_launch(td_worker *w, bool may_seed, td_error *err) {
    td_model *m = w->model;
    if (m->gpus.missing)
        return td_fail(err, TD_INTERNAL,
                       "deviceType or deviceIds asks for a GPU that is not there: the server sees "
                       "%u. Check nvidia-smi and CUDA_VISIBLE_DEVICES, or set deviceType: cpu",
                       m->host->gpus.count);
    if (td_gpus_most_workers(&m->gpus) == 0)
        return td_fail(err, TD_INTERNAL,
                       "No enough gpu devices for model:%s parallelLevel:%u; it may use %u",
                       m->package.name, m->gpus.per_worker, m->gpus.usable);
    /* A native worker runs no Python, but looks for its runtime's library in that environment. */
    const char *venv = m->package.venv_python;
    char *python = venv ? td_strdup(venv) : td_host_find_python(m->host, &m->settings, err);
    bool needed = !m->package.native || *td_text(&m->settings, TD_S_PYTHON);
    if (!python && needed) return false;

    td_ends ends;
    bool ok = td_ends_open(&ends, err);
    int to_template = ok && may_seed ? td_template_sow(w) : -1;
    ok = ok && spawn(w, python, &ends, to_template, err);
    if (ok) connect_to(w, &ends, python, to_template >= 0);
    if (to_template >= 0) close(to_template);
    td_ends_close(&ends);
    free(python);
    return ok;
}

bool td_launch_forked(td_worker *w, pid_t pid, td_ends *ends, td_error *err) {
    if (!td_child_adopt(&w->model->host->reaper, &w->child, pid, err)) return false;
    connect_to(w, ends, NULL, false);
    return true;
}
