#include "trial/command.h"

#include <curl/curl.h>
#include <locale.h>
#include <signal.h>

#include "base/fs.h"
#include "base/log.h"
#include "config/sources.h"
#include "trial/interrupt.h"

int td_trial_command_open(td_trial_command *c, td_invocation *in) {
    td_error err;
    td_interrupt_catch();
    if (!td_scratch_make(&c->folder, td_temp_dir(), &err) ||
        !td_report_open(&c->report, c->folder.path, &err))
        return td_cli_fail("%s", err.message);
    td_settings *s = &in->settings;
    td_settings_set(s, TD_S_LOG_FORMAT, TD_STR("json"), TD_FROM_API, &err);
    if (!td_invocation_configure(in)) return TD_EXIT_FAILURE;
    if (td_number(s, TD_S_LOG_LEVEL) > TD_WARN)
        td_settings_set(s, TD_S_LOG_LEVEL, TD_STR("warn"), TD_FROM_API, &err);
    td_log_configure((td_level)td_number(s, TD_S_LOG_LEVEL), TD_LOG_JSON);
    static const td_setting lists[] = {TD_S_LOAD_MODELS, TD_S_LOAD_WORKFLOWS};
    for (size_t i = 0; in->positional_count && i < TD_COUNT(lists); i++)
        if (td_source_of(s, lists[i]) == TD_FROM_FLAG)
            td_log(TD_WARN, "%s is ignored: only the MODEL arguments are loaded",
                   td_setting_rows[lists[i]].flag);
    return 0;
}

bool td_trial_plan(td_invocation *in, const char *list, td_plan_visitor *visit, void *data,
                   td_error *err) {
    if (list) td_settings_set(&in->settings, TD_S_LOAD_MODELS, td_str_of(list), TD_FROM_API, err);
    td_settings_set(&in->settings, TD_S_MODEL_SNAPSHOT, TD_STR(""), TD_FROM_API, err);
    td_settings borrowed = in->settings;
    borrowed.snapshot = (td_document){0};
    return td_plan_models(&borrowed, in->positional, in->positional_count, visit, data, err);
}

int td_trial_command_close(td_trial_command *c, int status) {
    td_scratch_remove(&c->folder);
    if (td_report_close(&c->report) || td_interrupted()) return status;
    return td_cli_fail("cannot write to standard output");
}

bool td_trial_prepare_process(void) {
    signal(SIGPIPE, SIG_IGN);
    setlocale(LC_CTYPE, "C.UTF-8"); /* libarchive converts names to it */
    return curl_global_init(CURL_GLOBAL_DEFAULT) == 0;
}
