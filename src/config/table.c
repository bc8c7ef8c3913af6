#include "config/table.h"

#include "base/str.h"

#define BOOL(...) .type = TD_TYPE_BOOL, .defaults = {__VA_ARGS__}
#define TEXT(name, ...) .type = TD_TYPE_TEXT, .metavar = (name), .defaults = {__VA_ARGS__}
#define INT(name, low, high, ...) \
    .type = TD_TYPE_INT, .metavar = (name), .min = (low), .max = (high), .defaults = {__VA_ARGS__}
#define SECONDS(low, ...) INT("SECONDS", low, INT32_MAX, __VA_ARGS__)
#define STATUS(...) INT("STATUS", 400, 599, __VA_ARGS__)
#define BYTES(high, ...) INT("BYTES", 1, high, __VA_ARGS__)

/* clang-format off */
const td_setting_row td_setting_rows[TD_SETTING_COUNT] = {
    [TD_S_HELP] = {.group = "Commands",
        .flag = "--help", .alias = "-h", .torchserve_flag = true, BOOL("false"),
        .help = "Print the help"},
    [TD_S_VERSION] = {
        .flag = "--version", .alias = "-v", .torchserve_flag = true, BOOL("false"),
        .help = "Print the version"},
    [TD_S_START] = {
        .flag = "--start", .torchserve_flag = true, BOOL("false"),
        .help = "Start as TorchServe does, in the background"},
    [TD_S_STOP] = {
        .flag = "--stop", .torchserve_flag = true, BOOL("false"),
        .help = "Stop the server that --start started, and wait until it has drained"},
    [TD_S_FOREGROUND] = {
        .flag = "--foreground", .torchserve_flag = true, BOOL("false"),
        .help = "With --start: stay in the foreground"},
    [TD_S_CONFIG_FILE] = {
        .flag = "--ts-config", .torchserve_flag = true, TEXT("FILE", ""),
        .help = "A properties file. With --start, TS_CONFIG_FILE beats it, and "
                "./config.properties is the default"},
    [TD_S_NO_SNAPSHOTS] = {
        .flag = "--no-config-snapshots", .alias = "--ncs", .torchserve_flag = true,
        BOOL("false", "true"),
        .help = "Neither write nor restore snapshots. torchd has none yet, and says so without this"},

    [TD_S_HOST] = {.group = "Server",
        .key = "host", .flag = "--host", TEXT("HOST", "127.0.0.1"),
        .help = "Where to listen; 0.0.0.0 or :: for every interface"},
    [TD_S_PORT] = {
        .key = "port", .flag = "--port", INT("PORT", 1, 65533, "8080"),
        .help = "The inference port; management and metrics follow on the next two"},
    [TD_S_INFERENCE_ADDRESS] = {
        .key = "inference_address", TEXT("URL", ""),
        .help = "http://HOST:PORT, https://HOST:PORT or unix:PATH. --host and --port beat it"},
    [TD_S_MANAGEMENT_ADDRESS] = {
        .key = "management_address", TEXT("URL", ""),
        .help = "The same for management. Equal addresses share a listener"},
    [TD_S_METRICS_ADDRESS] = {
        .key = "metrics_address", TEXT("URL", ""),
        .help = "The same for metrics"},
    [TD_S_ENABLE_METRICS_API] = {
        .key = "enable_metrics_api", BOOL("true"),
        .help = "Serve /metrics"},
    [TD_S_MODEL_STORE] = {
        .key = "model_store", .flag = "--model-store", .torchserve_flag = true, TEXT("DIR", ""),
        .help = "The folder of archives. Only these can be registered over the API"},
    [TD_S_LOAD_MODELS] = {
        .key = "load_models", .flag = "--models", .torchserve_flag = true,
        .type = TD_TYPE_LIST, .metavar = "[NAME=]MODEL...", .defaults = {""},
        .help = "Models to load at start-up, or `all` for the whole store"},
    [TD_S_MODELS] = {
        .key = "models", TEXT("JSON", ""),
        .help = "Settings for single models, by their YAML keys: {NAME: {VERSION: {KEY: VALUE}}}"},
    [TD_S_ENABLE_MODEL_API] = {
        .key = "enable_model_api", .flag = "--enable-model-api", .torchserve_flag = true,
        BOOL("false"),
        .help = "Allow registering and unregistering models"},
    [TD_S_EXIT_ON_LOAD_FAILURE] = {
        .key = "exit_on_load_failure", BOOL("false", "true"),
        .help = "Exit with 1 if a start-up model cannot load, rather than stay up and not ready"},
    [TD_S_ENABLE_ENVVARS] = {
        .key = "enable_envvars_config", BOOL("false"),
        .help = "Read every key from TS_ and its name in capitals too"},

    [TD_S_DISABLE_TOKENS] = {.group = "Access",
        .key = "disable_token_authorization", .flag = "--disable-token-auth", .alias = "--dt",
        .torchserve_flag = true, BOOL("false"),
        .help = "Let anyone who can connect use every route"},
    [TD_S_TRUST_LOOPBACK] = {
        .key = "trust_loopback", BOOL("false", "true"),
        .help = "On a loopback listener, check Host and Origin instead of a key, unless one is set"},
    [TD_S_INFERENCE_KEY] = {
        .key = "inference_key", .env = "TORCHD_INFERENCE_KEY", TEXT("KEY", ""), .secret = true,
        .help = "Your own key for inference, which never expires"},
    [TD_S_MANAGEMENT_KEY] = {
        .key = "management_key", .env = "TORCHD_MANAGEMENT_KEY", TEXT("KEY", ""), .secret = true,
        .help = "Your own key for management"},
    [TD_S_KEY_FILE] = {
        .key = "key_file", TEXT("FILE", "key_file.json", ""),
        .help = "Where generated keys are written; if empty, they are printed"},
    [TD_S_TOKEN_MINUTES] = {
        .key = "token_expiration_min", .ts_env = "TS_TOKEN_EXPIRATION_TIME_MIN",
        .type = TD_TYPE_REAL, .metavar = "MINUTES", .max = 100000000, .defaults = {"60", "0"},
        .help = "The life of a generated key; 0 for no end"},
    [TD_S_HIDDEN_ENV_VARS] = {
        .key = "blacklist_env_vars", TEXT("REGEX", ""),
        .help = "Environment variables, by whole name, that workers do not get"},
    [TD_S_PRIVATE_KEY_FILE] = {
        .key = "private_key_file", TEXT("FILE", ""),
        .help = "The PEM key for https:// addresses"},
    [TD_S_CERTIFICATE_FILE] = {
        .key = "certificate_file", TEXT("FILE", ""),
        .help = "Its PEM certificate, followed by the rest of the chain"},
    [TD_S_KEYSTORE] = {
        .key = "keystore", TEXT("FILE", ""),
        .help = "A PKCS12 file, in place of those two"},
    [TD_S_KEYSTORE_PASS] = {
        .key = "keystore_pass", TEXT("PASSWORD", "changeit"), .secret = true,
        .help = "The keystore's password"},
    [TD_S_CORS_ORIGIN] = {
        .key = "cors_allowed_origin", TEXT("ORIGIN", ""),
        .help = "The site whose pages may call the server, or * for any"},
    [TD_S_CORS_METHODS] = {
        .key = "cors_allowed_methods", TEXT("METHODS", ""),
        .help = "Sent as Access-Control-Allow-Methods"},
    [TD_S_CORS_HEADERS] = {
        .key = "cors_allowed_headers", TEXT("HEADERS", ""),
        .help = "Sent as Access-Control-Allow-Headers"},

    [TD_S_WORKERS] = {.group = "Each model",
        .key = "default_workers_per_model", .flag = "--workers", .yaml = "minWorkers",
        .param = "initial_workers", INT("N", 0, 1024, "0", "1"), .zero_is_unset = true,
        .help = "Worker processes. 0 means one for each GPU, or else CPU, at start-up, and none at "
                "registration"},
    [TD_S_MAX_WORKERS] = {
        .key = "max_workers", .yaml = "maxWorkers", INT("N", 0, 1024, "0"), .zero_is_unset = true,
        .help = "Shown by describe, and at least the number of workers. Load adds no workers"},
    [TD_S_BATCH_SIZE] = {
        .key = "batch_size", .flag = "--batch-size", .yaml = "batchSize", .param = "batch_size",
        INT("N", 1, 65536, "1"),
        .help = "The most requests in one batch"},
    [TD_S_MAX_BATCH_DELAY] = {
        .key = "max_batch_delay", .flag = "--max-batch-delay", .yaml = "maxBatchDelay",
        .param = "max_batch_delay", INT("MS", 0, INT32_MAX, "100"),
        .help = "How long a request may wait for its batch to fill"},
    [TD_S_ADAPTIVE_BATCHING] = {
        .key = "adaptive_batching", .yaml = "adaptiveBatching", BOOL("false", "true"),
        .help = "Wait for a batch to fill only while more requests are likely to come"},
    [TD_S_ISOLATE_BATCH_ERRORS] = {
        .key = "isolate_batch_errors", .yaml = "isolateBatchErrors", BOOL("false", "true"),
        .help = "If a handler raises, run that batch's requests again singly"},
    [TD_S_QUEUE_SIZE] = {
        .key = "job_queue_size", .flag = "--queue-size", .yaml = "jobQueueSize",
        INT("N", 1, INT32_MAX, "100", "1024"),
        .help = "The most requests that wait; further ones are refused at once"},
    [TD_S_QUEUE_TIMEOUT] = {
        .key = "queue_timeout", .yaml = "queueTimeout", SECONDS(1, "600"),
        .help = "How long a request may wait for a worker"},
    [TD_S_CLIENT_TIMEOUT] = {
        .key = "client_timeout_ms", .yaml = "clientTimeoutInMills", INT("MS", 0, INT32_MAX, "0"),
        .help = "How long a request may take from its arrival; 0 leaves it to the other limits"},
    [TD_S_RESPONSE_TIMEOUT] = {
        .key = "default_response_timeout", .flag = "--response-timeout",
        .yaml = "responseTimeout", .param = "response_timeout", SECONDS(1, "120"),
        .help = "How long a worker may be silent on a batch before it is replaced"},
    [TD_S_STARTUP_TIMEOUT] = {
        .key = "default_startup_timeout", .flag = "--startup-timeout", .yaml = "startupTimeout",
        .param = "startup_timeout", SECONDS(1, "120"),
        .help = "How long a worker may take to load"},
    [TD_S_RETRY_WINDOW] = {
        .key = "max_retry_timeout", .yaml = "maxRetryTimeoutInSec", SECONDS(0, "300"),
        .help = "How long a worker that keeps failing is started again; 0 for never"},
    [TD_S_PYTHON] = {
        .key = "python", .flag = "--python", .env = "TORCHD_PYTHON", .yaml = "python",
        TEXT("PATH", ""),
        .help = "The workers' interpreter; by default the one beside this command, or else "
                "python3 on PATH"},
    [TD_S_THREADS] = {
        .key = "worker_threads", .flag = "--threads", .yaml = "workerThreads",
        INT("N", 0, 4096, "0"),
        .help = "Compute threads in each worker; 0 shares the CPUs among the model's workers"},
    [TD_S_GPU_COUNT] = {
        .key = "number_of_gpu", INT("N", 0, 256, "256"),
        .help = "The most GPUs that the server hands to Python workers"},
    [TD_S_DEVICE_TYPE] = {
        .key = "device_type", .yaml = "deviceType", .type = TD_TYPE_CHOICE,
        .choices = "any|cpu|gpu", .metavar = "TYPE", .defaults = {"any"},
        .help = "Where a Python model runs; on the CPU if there is no GPU"},
    [TD_S_DEVICE_IDS] = {
        .key = "device_ids", .yaml = "deviceIds", .type = TD_TYPE_LIST, .metavar = "ID...",
        .defaults = {""},
        .help = "The GPUs that its workers take in turn; by default all"},
    [TD_S_ONNXRUNTIME_LIBRARY] = {
        .key = "onnxruntime_library", .flag = "--onnxruntime-library",
        .env = "TORCHD_ONNXRUNTIME_LIBRARY",
        .type = TD_TYPE_PATH, .metavar = "FILE", .defaults = {""},
        .help = "ONNX Runtime's library; by default the one in the workers' Python environment"},

    [TD_S_DEFAULT_HANDLER] = {.group = "Requests and answers",
        .key = "default_service_handler", TEXT("HANDLER", ""),
        .help = "The handler of a model whose manifest names none"},
    [TD_S_ENVELOPE] = {
        .key = "service_envelope", .flag = "--envelope", .yaml = "serviceEnvelope",
        .type = TD_TYPE_CHOICE, .choices = "none|body|json|kserve|kservev2", .metavar = "NAME",
        .defaults = {"none"},
        .help = "What wraps a Python handler's requests and answers: body, json, kserve or "
                "kservev2"},
    [TD_S_DECODE_INPUT] = {
        .key = "decode_input_request", BOOL("true"),
        .help = "Give handlers JSON parsed and text as str, rather than as bytes"},
    [TD_S_LIMIT_IMAGE_PIXELS] = {
        .key = "limit_max_image_pixels", BOOL("true"),
        .help = "Passed to handlers in context.system_properties"},
    [TD_S_COMPACT_JSON] = {
        .key = "compact_json", BOOL("false", "true"),
        .help = "Send a handler's result as compact application/json, not indented and untyped"},
    [TD_S_DETECT_FORMS] = {
        .key = "detect_forms", BOOL("false", "true"),
        .help = "A body typed as a form that is none, as from `curl -d`, reaches the handler as "
                "`body`"},
    [TD_S_LEGACY_CACHE_HEADERS] = {
        .key = "legacy_cache_headers", BOOL("true", "false"),
        .help = "Send TorchServe's Pragma, Cache-Control and Expires on every answer, not just "
                "Cache-Control where a cache could act"},
    [TD_S_HANDLER_ERROR_STATUS] = {
        .key = "handler_error_status", STATUS("503", "500"),
        .help = "The status when a model fails on a request"},
    [TD_S_QUEUE_FULL_STATUS] = {
        .key = "queue_full_status", STATUS("503", "429"),
        .help = "The status when the queue is full"},
    [TD_S_BAD_KEY_STATUS] = {
        .key = "bad_key_status", STATUS("400", "401"),
        .help = "The status for a missing, wrong or expired key"},

    [TD_S_MAX_REQUEST_SIZE] = {.group = "Limits and logs",
        .key = "max_request_size", .flag = "--max-request-size",
        BYTES(INT32_MAX, "6553500", "67108864"),
        .help = "The largest request body"},
    [TD_S_MAX_RESPONSE_SIZE] = {
        .key = "max_response_size", .flag = "--max-response-size",
        BYTES(INT32_MAX, "6553500", "67108864"),
        .help = "The largest answer or chunk, and how far a stream's reader may fall behind"
                " before its worker waits"},
    [TD_S_MAX_HEAD_SIZE] = {
        .key = "max_head_size", INT("BYTES", 1024, 1048576, "14336", "7168"),
        .help = "The most bytes in a request's URL and headers. More slows small requests a "
                "little, and speeds up large uploads"},
    [TD_S_MAX_BUFFERED_SIZE] = {
        .key = "max_buffered_size", BYTES(INT64_MAX, "2147483648"),
        .help = "The most body bytes held for all clients together; further predictions get a 503"},
    [TD_S_MAX_UNPACKED_SIZE] = {
        .key = "max_unpacked_size", BYTES(INT64_MAX, "274877906944"),
        .help = "The most that one archive may unpack to"},
    [TD_S_UNPACK_TIMEOUT] = {
        .key = "unpack_timeout", SECONDS(1, "1800"),
        .help = "How long one archive may take to unpack"},
    [TD_S_MAX_CONNECTIONS] = {
        .key = "max_connections", INT("N", 1, 1000000, "16384"),
        .help = "The most open connections on each listener, if the limit on open files allows; "
                "further ones wait to be accepted"},
    [TD_S_IDLE_TIMEOUT] = {
        .key = "idle_timeout", SECONDS(1, "650"),
        .help = "How long a connection may go without a complete request head, or without reading"},
    [TD_S_UPLOAD_TIMEOUT] = {
        .key = "upload_timeout", SECONDS(1, "300"),
        .help = "How long a request's body may take to arrive"},
    [TD_S_DRAIN_TIMEOUT] = {
        .key = "unregister_model_timeout", SECONDS(0, "120"),
        .help = "How long accepted requests may take when their workers are to go"},
    [TD_S_SHUTDOWN_TIMEOUT] = {
        .key = "shutdown_timeout", SECONDS(0, "25"),
        .help = "How long accepted requests may take after SIGTERM or Ctrl-C"},
    [TD_S_LOG_LEVEL] = {
        .key = "log_level", .flag = "--log-level", .env = "TORCHD_LOG_LEVEL",
        .type = TD_TYPE_CHOICE, .choices = "debug|info|warn|error", .metavar = "LEVEL",
        .defaults = {"info"},
        .help = "The least level that is logged"},
    [TD_S_ACCESS_LOG] = {
        .key = "access_log", .flag = "--access-log", BOOL("false"),
        .help = "Log a line for each request"},
};

static const char no_jvm[] = "torchd has no JVM";
static const char not_yet[] = "torchd does not support this yet";

const td_ignored_row td_ignored_keys[] = {
    {"vmargs plugins_path number_of_netty_threads netty_client_threads io_ratio "
     "prefer_direct_buffer async_logging use_native_io model_server_home debug", no_jvm},
    {"keystore_type", "a keystore is always read as PKCS12"},
    {"initial_worker_port", "workers use no ports"},
    {"metrics_mode model_metrics_auto_detect", "/metrics always has every metric"},
    {"grpc_inference_address grpc_management_address grpc_inference_port grpc_management_port "
     "grpc_inference_max_connection_age_ms grpc_management_max_connection_age_ms "
     "grpc_inference_max_connection_age_grace_ms grpc_management_max_connection_age_grace_ms "
     "enable_grpc_ssl workflow_store model_snapshot "
     "install_py_dep_per_model allowed_urls use_env_allowed_urls metrics_config "
     "disable_system_metrics metric_time_interval system_metrics_cmd "
     "ts_header_key_sequence_id ts_header_key_sequence_start "
     "ts_header_key_sequence_end initial_distribution_port ipex_enable ipex_gpu_enable "
     "cpu_launcher_enable cpu_launcher_args cpp_log_config", not_yet},
    {"ts_open_inference_protocol", "the /v2 routes are always on"},
    {0},
};

const td_ignored_row td_ignored_flags[] = {
    {"--plugins-path --ppath", no_jvm},
    {"--log-config", "torchd has no log4j; use --log-level and --access-log"},
    {"--workflow-store --cpp-log-config", not_yet},
    {0},
};

const td_ignored_row td_ignored_yaml[] = {
    {"parallelType parallelLevel torchrun useJobTicket continuousBatching "
     "sequenceBatching asyncCommunication useVenv sequenceMaxIdleMSec sequenceTimeoutMSec "
     "maxNumSequence maxSequenceJobQueueSize runtimeType", not_yet},
    {"defaultVersion marName", "TorchServe reads it only in snapshots, too"},
    {0},
};
/* clang-format on */

const char *td_ignored_reason(const td_ignored_row *rows, const char *name) {
    for (; rows->names; rows++)
        for (td_str names = td_str_of(rows->names); names.len;)
            if (td_str_is_i(td_str_cut(&names, ' '), name)) return rows->reason;
    return NULL;
}

const char *td_setting_default(td_setting id, td_door door) {
    const td_setting_row *row = &td_setting_rows[id];
    return row->defaults[door] ? row->defaults[door] : row->defaults[0];
}
