#include "model/snapshots.h"

#include "base/fs.h"
#include "base/json.h"
#include "base/log.h"
#include "config/snapshot.h"

/* Only what was said of this one model: the rest follows the configuration of the next start. */
static json_t *own_settings(const td_settings *s) {
    json_t *own = json_object();
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++)
        if (td_setting_rows[id].yaml && td_source_of(s, id) >= TD_FROM_RESTORED &&
            id != TD_S_WORKERS && id != TD_S_MAX_WORKERS)
            json_object_set_new(own, td_setting_rows[id].yaml, td_setting_json(s, id));
    return own;
}

static json_t *text_or_null(const char *text) {
    return text ? td_json_text(text) : NULL;
}

json_t *td_snapshot_entry(const td_model *m, const td_origin *origin) {
    static const td_setting shared[] = {TD_S_BATCH_SIZE, TD_S_MAX_BATCH_DELAY,
                                        TD_S_RESPONSE_TIMEOUT, TD_S_STARTUP_TIMEOUT};
    bool python3 = td_str_is_i(td_str_of(m->package.runtime), "python3");
    json_t *entry = json_pack("{sb so si si}", "defaultVersion", m->is_default, "marName",
                              td_json_str(td_base_name(origin->path)), "minWorkers",
                              (int)m->min_workers, "maxWorkers", (int)m->max_workers);
    for (size_t i = 0; i < TD_COUNT(shared); i++)
        json_object_set_new(entry, td_setting_rows[shared[i]].yaml,
                            td_setting_json(&m->settings, shared[i]));
    json_object_set_new(entry, "runtimeType", json_string(python3 ? "python3" : "python"));
    json_object_set_new(
        entry, TD_SNAPSHOT_EXTRAS,
        json_pack("{so so* so* sb sb sb sb so}", "url", td_json_text(m->url), "handler",
                  text_or_null(origin->handler), "runtime", text_or_null(origin->runtime), "byApi",
                  origin->by_api, "s3SseKms", origin->sign, "downloaded", origin->owns_download,
                  "scaled", origin->scaled, "settings", own_settings(&m->settings)));
    return entry;
}

static void leave_one_default(json_t *versions, json_t *entry, bool entry_wins) {
    const char *version = NULL;
    json_t *other = NULL;
    json_object_foreach(versions, version, other) {
        if (json_is_true(json_object_get(other, "defaultVersion")) &&
            json_is_true(json_object_get(entry, "defaultVersion")))
            json_object_set_new(entry_wins ? other : entry, "defaultVersion", json_false());
    }
}

void td_snapshot_put(json_t *models, const char *name, const char *version, json_t *entry,
                     bool takes_default) {
    json_t *key = td_json_text(name), *inner_key = td_json_text(version);
    name = json_string_value(key);
    if (!json_object_get(models, name)) json_object_set_new(models, name, json_object());
    leave_one_default(json_object_get(models, name), entry, takes_default);
    json_object_set_new(json_object_get(models, name), json_string_value(inner_key), entry);
    json_decref(key);
    json_decref(inner_key);
}

static void write_current(void *data) {
    static const char *const names[] = {"", "snapshot", "startup", "shutdown"};
    td_snapshot_writer *w = data;
    w->ok =
        td_snapshot_write(w->host->settings, w->current.models, names[w->current.kind], &w->err);
}

static void write_next(td_snapshot_writer *w);

static void on_written(void *data) {
    td_snapshot_writer *w = data;
    json_decref(w->current.models);
    w->busy = false;
    if (!w->ok && !w->failing)
        td_log(TD_WARN,
               "No snapshot is written, so changes will not survive a restart: %s. Point "
               "LOG_LOCATION at a writable folder, or pass --ncs",
               w->err.message);
    w->failing = !w->ok;
    write_next(w);
    td_task_post(w->host->loop, w->written);
}

static void write_next(td_snapshot_writer *w) {
    if (w->busy || !w->next.models) return;
    w->current = w->next;
    w->next = (struct td_snapshot_job){0};
    w->busy = true;
    td_loop_offload(w->host->loop, write_current, on_written, w);
}

void td_snapshot_submit(td_snapshot_writer *w, json_t *models, td_snapshot_kind kind) {
    json_decref(w->next.models);
    w->next = (struct td_snapshot_job){models, TD_MAX(kind, w->next.kind)};
    write_next(w);
}
