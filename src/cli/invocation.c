/* What the commands do alike before they start. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/buf.h"
#include "base/fs.h"
#include "base/log.h"
#include "cli/cli.h"
#include "config/sources.h"

bool td_cli_is_torchserve(void) {
    return strcmp(program_invocation_short_name, "torchserve") == 0;
}

TD_PRINTF(3, 0)
static void complain(FILE *out, const char *prefix, const char *format, va_list args) {
    td_log_flush();
    fputs(prefix, out);
    vfprintf(out, format, args);
    fputc('\n', out);
    fflush(out);
}

int td_cli_usage_error(const char *format, ...) {
    va_list args;
    va_start(args, format);
    complain(stderr, td_cli_is_torchserve() ? "torchserve: error: " : "torchd: ", format, args);
    va_end(args);
    fprintf(stderr, "See '%s --help'.\n", td_cli_is_torchserve() ? "torchserve" : "torchd");
    return TD_EXIT_USAGE;
}

int td_cli_fail(const char *format, ...) {
    va_list args;
    va_start(args, format);
    bool bare = td_cli_is_torchserve();
    complain(bare ? stdout : stderr, bare ? "" : "torchd: ", format, args);
    va_end(args);
    return TD_EXIT_FAILURE;
}

bool td_invocation_parse(td_invocation *in, td_door door, int argc, char **argv, int *status) {
    td_settings_init(&in->settings, door);
    in->positional = td_calloc((size_t)argc, sizeof *in->positional);
    td_error err;
    *status = 0;
    td_log_hold();
    if (!td_settings_read_args(&in->settings, argc, argv, in->positional, &in->positional_count,
                               &err)) {
        *status = err.code == TD_INVALID ? td_cli_usage_error("%s", err.message)
                                         : td_cli_fail("%s", err.message);
    } else if (td_enabled(&in->settings, TD_S_HELP)) {
        td_cli_help(door);
    } else if (td_enabled(&in->settings, TD_S_VERSION) &&
               (td_enabled(&in->settings, TD_S_START) || td_enabled(&in->settings, TD_S_STOP))) {
        *status = td_cli_usage_error("give --version without --start or --stop");
    } else if (td_enabled(&in->settings, TD_S_VERSION)) {
        puts(td_cli_is_torchserve() ? "TorchServe Version is " TD_TORCHSERVE_VERSION
                                    : "torchd " TORCHD_VERSION);
    } else {
        return true;
    }
    return false;
}

bool td_invocation_configure(td_invocation *in, const char *file) {
    td_settings *s = &in->settings;
    td_error err;
    bool ok = (!file || td_settings_read_file(s, file, &err)) && td_settings_read_env(s, &err);
    td_log_configure((td_level)td_number(s, TD_S_LOG_LEVEL),
                     (td_log_format)td_number(s, TD_S_LOG_FORMAT));
    const char *store = td_text(s, TD_S_MODEL_STORE);
    if (!ok) {
        td_cli_fail("Invalid configuration: %s", err.message);
    } else if (*store && !td_is_dir(store)) {
        td_cli_fail("--model-store directory not found: %s", store);
        ok = false;
    }
    return ok;
}

void td_invocation_fini(td_invocation *in) {
    td_log_flush();
    td_settings_fini(&in->settings);
    free(in->positional);
}
