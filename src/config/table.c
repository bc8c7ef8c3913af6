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
#define ROW(id, ...) [id] = {__VA_ARGS__},
#include "config/rows/all.def"
};

static const char no_jvm[] = "torchd has no JVM";

const td_ignored_row td_ignored_keys[] = {
    {"vmargs plugins_path number_of_netty_threads netty_client_threads io_ratio "
     "prefer_direct_buffer async_logging use_native_io model_server_home", no_jvm},
    {"debug", "torchd always starts its own workers; try a handler with torchd check"},
    {"initial_worker_port initial_distribution_port", "workers use no fixed ports"},
    {"cpu_launcher_args", "torchd pins workers itself, with no launcher"},
    {"ts_open_inference_protocol", "the Open Inference Protocol is always on"},
    {0},
};

const td_ignored_row td_ignored_flags[] = {
    {"--plugins-path --ppath", no_jvm},
    {"--log-config", "torchd has no log4j; use --log-level, --log-format and --access-log"},
    {0},
};

const td_ignored_row td_ignored_yaml[] = {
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
