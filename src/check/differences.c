#include "check/differences.h"

#include <inttypes.h>

#include "base/text.h"

/* Those of TorchServe 0.12's names that are rows of our table too. */
static const char their_keys[] =
    "inference_address management_address metrics_address model_store load_models models "
    "model_snapshot default_workers_per_model default_response_timeout default_startup_timeout "
    "unregister_model_timeout job_queue_size number_of_gpu max_request_size max_response_size "
    "default_service_handler service_envelope decode_input_request limit_max_image_pixels "
    "install_py_dep_per_model allowed_urls enable_envvars_config use_env_allowed_urls "
    "blacklist_env_vars enable_model_api disable_token_authorization token_expiration_min "
    "enable_metrics_api metrics_mode metrics_config model_metrics_auto_detect "
    "disable_system_metrics metric_time_interval system_metrics_cmd cors_allowed_origin "
    "cors_allowed_methods cors_allowed_headers keystore keystore_pass keystore_type "
    "private_key_file certificate_file ts_header_key_sequence_id ts_header_key_sequence_start "
    "ts_header_key_sequence_end ipex_enable ipex_gpu_enable cpu_launcher_enable workflow_store "
    "cpp_log_config";
static const char their_yaml_keys[] =
    "minWorkers maxWorkers batchSize maxBatchDelay responseTimeout startupTimeout deviceType "
    "deviceIds parallelType parallelLevel torchrun maxRetryTimeoutInSec clientTimeoutInMills "
    "jobQueueSize useJobTicket continuousBatching sequenceBatching asyncCommunication useVenv "
    "sequenceMaxIdleMSec sequenceTimeoutMSec maxNumSequence maxSequenceJobQueueSize";

/* For a model that has the setting on. */
static const struct {
    td_setting id;
    const char *what;
} mode_differences[] = {
    {TD_S_CLIENT_TIMEOUT, "an expired request gets a 504; TorchServe never answers it"},
    {TD_S_ASYNC, "a call is cancelled when its clients leave, and responseTimeout applies to it; "
                 "TorchServe does neither"},
    {TD_S_SEQUENCES, "a worker that dies is restarted, and its sequences get a 503; TorchServe "
                     "leaves it dead"},
    {TD_S_PARALLEL_TYPE, "gpu_id is the local rank, not the offset of the worker's GPUs"},
    {TD_S_PIN_WORKERS,
     "workers are pinned to cores, but no other allocator or OpenMP is preloaded"},
};

/* Also TorchServe's own names in another letter case, which it does not know. */
static void note_keys_new_to_torchserve(td_report *r, json_t *document, td_name_column column,
                                        const char *theirs, const char *where) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(document, key, value) {
        if (td_setting_find(column, td_str_of(key)) != TD_SETTING_COUNT &&
            !td_text_is_among(td_str_of(key), theirs))
            td_report_difference(r, "%s in %s is a setting here; TorchServe ignores it", key,
                                 where);
    }
}

void td_note_server_differences(td_report *r, const td_settings *s) {
    note_keys_new_to_torchserve(r, s->file.entries, offsetof(td_setting_row, key), their_keys,
                                s->file.path);
}

static void note_workers(td_report *r, const json_t *yaml, const td_settings *s) {
    json_int_t least = json_integer_value(json_object_get(yaml, "minWorkers"));
    json_int_t most = json_integer_value(json_object_get(yaml, "maxWorkers"));
    if (least > 0 && most < least && td_source_of(s, TD_S_WORKERS) == TD_FROM_YAML)
        td_report_difference(r,
                             "minWorkers in the YAML gives %" PRIu64 " workers; TorchServe ignores "
                             "it without a maxWorkers that is as large",
                             td_number(s, TD_S_WORKERS));
}

static void note_timeouts(td_report *r, const td_settings *s) {
    static const td_setting timeouts[] = {TD_S_RESPONSE_TIMEOUT, TD_S_STARTUP_TIMEOUT};
    enum { FORCED_S = 120 };
    for (size_t i = 0; i < TD_COUNT(timeouts); i++) {
        td_setting id = timeouts[i];
        if (td_number(s, id) == FORCED_S || td_source_of(s, id) == TD_FROM_YAML ||
            td_source_of(s, id) == TD_FROM_RESTORED)
            continue;
        td_report_difference(r,
                             "%s is %" PRIu64 " s, as configured; TorchServe makes it %d s for a "
                             "model whose YAML does not set it",
                             td_setting_rows[id].yaml, td_number(s, id), FORCED_S);
    }
}

void td_note_model_differences(td_report *r, const td_package *p, const td_settings *s) {
    note_keys_new_to_torchserve(r, p->config, offsetof(td_setting_row, yaml), their_yaml_keys,
                                "the YAML");
    note_workers(r, p->config, s);
    if (json_object_size(p->config)) note_timeouts(r, s);
    for (size_t i = 0; i < TD_COUNT(mode_differences); i++) {
        const td_setting_row *row = &td_setting_rows[mode_differences[i].id];
        if (td_enabled(s, mode_differences[i].id))
            td_report_difference(r, "%s: %s",
                                 td_text_is_among(td_str_of(row->key), their_keys) ? row->key
                                                                                   : row->yaml,
                                 mode_differences[i].what);
    }
    if (p->native) td_report_difference(r, "it runs on the native runtime '%s'", p->native);
}
