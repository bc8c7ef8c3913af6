/* What the commands do alike before they start. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/log.h"
#include "cli/cli.h"
#include "cli/platforms.h"
#include "config/pattern.h"
#include "config/secrets.h"
#include "config/snapshot.h"
#include "config/sources.h"

/* NULL if there is none. check and config take a line of torchserve's, and so its --start. */
static const char *misplaced_flag(const td_invocation *in) {
    if (td_cli_command() == &td_commands[TD_COMMAND_TORCHSERVE]) return NULL;
    if (td_enabled(&in->settings, TD_S_STOP)) return "--stop";
    return in->door == TD_DOOR_SERVE && td_enabled(&in->settings, TD_S_START) ? "--start" : NULL;
}

bool td_invocation_parse(td_invocation *in, td_door door, int argc, char **argv, int *status) {
    *in = (td_invocation){.door = door, .argc = argc, .argv = argv};
    td_settings_init(&in->settings, door);
    in->positional = td_calloc((size_t)argc, sizeof *in->positional);
    td_error err;
    *status = 0;
    td_log_hold();
    if (!td_settings_read_args(&in->settings, argc, argv, in->positional, &in->positional_count,
                               &err)) {
        *status = td_cli_report(&err);
    } else if (td_enabled(&in->settings, TD_S_HELP)) {
        td_cli_print_help();
    } else if (td_enabled(&in->settings, TD_S_VERSION) &&
               (td_enabled(&in->settings, TD_S_START) || td_enabled(&in->settings, TD_S_STOP))) {
        *status = td_cli_usage_error("give --version without --start or --stop");
    } else if (td_enabled(&in->settings, TD_S_VERSION)) {
        puts(td_cli_is_torchserve() ? "TorchServe Version is " TD_TORCHSERVE_VERSION
                                    : "torchd " TORCHD_VERSION);
    } else if (misplaced_flag(in)) {
        *status = td_cli_usage_error("%s runs in the foreground; leave out %s",
                                     td_cli_command()->name, misplaced_flag(in));
    } else {
        return true;
    }
    return false;
}

/* The file that the operator names, or NULL. */
static const char *named_file(const td_invocation *in) {
    const char *from_flag = td_text(&in->settings, TD_S_CONFIG_FILE);
    const char *from_env = in->door == TD_DOOR_TORCHSERVE ? getenv("TS_CONFIG_FILE") : NULL;
    if (!from_env || !*from_env) return *from_flag ? from_flag : NULL;
    if (*from_flag && strcmp(from_env, from_flag) != 0)
        td_log(TD_WARN, "--ts-config is ignored: TS_CONFIG_FILE names %s", from_env);
    return from_env;
}

static bool read_sources(td_settings *s, const char *file, bool may_restore, td_error *err) {
    if ((file && !td_settings_read_file(s, file, err)) || !td_settings_read_env(s, err))
        return false;
    /* A TS_ variable may say where the snapshots are, and a snapshot that such variables count. */
    bool ts_env_first = td_enabled(s, TD_S_ENABLE_ENVVARS);
    if (ts_env_first && !td_settings_read_ts_env(s, err)) return false;
    if (may_restore && td_snapshots_enabled(s)) td_settings_read_snapshot(s);
    if (!ts_env_first && !td_settings_read_ts_env(s, err)) return false;
    td_snapshot_report_beaten(s);
    return td_patterns_check(td_text(s, TD_S_ALLOWED_URLS), err) ||
           td_error_prefix(err, "allowed_urls: ");
}

static bool configure(td_invocation *in, bool on_platform) {
    td_settings *s = &in->settings;
    const char *named = named_file(in), *file = named;
    if (named && access(named, F_OK) != 0) {
        td_cli_fail("--ts-config file not found: %s%s", named, td_hidden_suffix_hint(named));
        return false;
    }
    if (!named && in->door == TD_DOOR_TORCHSERVE && td_is_file(TD_DEFAULT_CONFIG_FILE))
        file = TD_DEFAULT_CONFIG_FILE;
    const char *renamed = td_hidden_suffix_hint(TD_DEFAULT_CONFIG_FILE);
    if (!file && in->door == TD_DOOR_TORCHSERVE && *renamed)
        td_log(TD_WARN, "There is no %s%s", TD_DEFAULT_CONFIG_FILE, renamed);
    td_error err;
    /* As in TorchServe, a file that is named is the whole configuration. */
    bool ok = read_sources(s, file, !named, &err) && (!on_platform || td_platform_fill(in, &err));
    td_log_configure((td_level)td_number(s, TD_S_LOG_LEVEL),
                     (td_log_format)td_number(s, TD_S_LOG_FORMAT));
    const char *store = td_text(s, TD_S_MODEL_STORE);
    const char *native_log = td_text(s, TD_S_NATIVE_LOG_CONFIG);
    /* Only the flag: the properties of TorchServe's image name a folder that is never made. */
    const char *workflows =
        td_source_of(s, TD_S_WORKFLOW_STORE) == TD_FROM_FLAG ? td_text(s, TD_S_WORKFLOW_STORE) : "";
    if (!ok) {
        td_cli_fail("Invalid configuration: %s", err.message);
    } else if (*store && !td_is_dir(store)) {
        td_cli_fail("--model-store directory not found: %s", store);
        ok = false;
    } else if (*workflows && !td_is_dir(workflows)) {
        td_cli_fail("--workflow-store directory not found: %s", workflows);
        ok = false;
    } else if (*native_log && !td_is_file(native_log)) {
        td_cli_fail("--cpp-log-config file not found: %s", native_log);
        ok = false;
    }
    return ok;
}

bool td_invocation_configure(td_invocation *in) {
    bool ok = configure(in, false);
    td_secrets_leave_environment(&in->settings);
    return ok;
}

/* Whoever supplies a key believes that the server wants it. */
static void warn_of_unused_keys(const td_settings *s) {
    static const td_setting keys[] = {TD_S_INFERENCE_KEY, TD_S_MANAGEMENT_KEY};
    if (!td_enabled(s, TD_S_DISABLE_TOKENS)) return;
    char *origin = td_setting_origin(s, TD_S_DISABLE_TOKENS);
    for (size_t i = 0; i < TD_COUNT(keys); i++)
        if (*td_text(s, keys[i]))
            td_log(TD_WARN, "%s is ignored, and no request needs a key: %s turns keys off",
                   td_setting_rows[keys[i]].key, origin);
    free(origin);
}

bool td_invocation_configure_server(td_invocation *in) {
    td_platform_adopt_folder(in);
    if (!configure(in, true)) return false;
    warn_of_unused_keys(&in->settings);
    return true;
}

void td_invocation_fini(td_invocation *in) {
    td_log_flush();
    td_settings_fini(&in->settings);
    free(in->positional);
}
