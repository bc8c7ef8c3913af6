#include "export/convert.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/bar.h"
#include "base/json.h"
#include "base/log.h"
#include "cli/cli.h"
#include "export/relay.h"
#include "io/child.h"

static json_t *describe_job(const td_export_request *r, const td_package *p) {
    json_t *flags = json_object();
    for (td_export_option id = 0; id < TD_EXPORT_OPTION_COUNT; id++)
        if (td_export_flag(r, id))
            json_object_set_new(flags, td_export_flag_name(id),
                                td_json_text(td_export_flag(r, id)));
    return json_pack("{so so so so sO? sO ss? ss?}", "flags", flags, "name", td_json_text(p->name),
                     "version", td_json_text(p->version), "dir", td_json_text(p->dir), "manifest",
                     p->manifest, "config", p->config, "handler", p->handler, "weights",
                     p->model_file);
}

/* Passes on the signals that ask for an end, so that the caller lives to remove its folder. */
static int run_script(const char *python, const char *folder, int *signal_number) {
    static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    sigset_t awaited, before;
    sigemptyset(&awaited);
    for (size_t i = 0; i < TD_COUNT(stop_signals); i++) {
        struct sigaction action;
        sigaction(stop_signals[i], NULL, &action);
        if (action.sa_handler != SIG_IGN) sigaddset(&awaited, stop_signals[i]); /* as under nohup */
    }
    td_log_flush();
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &awaited, &before);
    td_relay relay;
    td_relay_init(&relay);
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        td_relay_enter_child(&relay);
        sigprocmask(SIG_SETMASK, &before, NULL);
        _exit(td_cli_become_script(python, "-uB", "python/run_export.py", 1,
                                   (char *[]){(char *)folder}));
    }
    td_relay_enter_parent(&relay);
    int status = pid < 0 ? td_cli_fail("cannot start %s: %s", python, strerror(errno)) : 0;
    int outcome = 0;
    while (pid > 0 && waitpid(pid, &outcome, WNOHANG) == 0) {
        td_relay_pump(&relay);
        int number = sigtimedwait(&awaited, NULL, &(struct timespec){0});
        if (number < 0) continue;
        *signal_number = number;
        kill(pid, SIGTERM);
    }
    td_relay_fini(&relay);
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (*signal_number) return TD_EXIT_FAILURE;
    if (!WIFSIGNALED(outcome)) return status ? status : WEXITSTATUS(outcome);
    char *how = td_child_describe_exit(outcome);
    status = td_cli_fail("%s %s, and nothing was written", python, how);
    free(how);
    return status;
}

json_t *td_export_convert(const td_export_request *r, const td_package *p, const char *python,
                          const char *folder, int *status, int *signal_number) {
    char *question = td_format("%s/job.json", folder), *answer = td_format("%s/model.json", folder);
    json_t *job = describe_job(r, p);
    td_bar bar = {0};
    td_bar_begin(&bar, TD_BAR_STEPS, "Exporting %s", p->name);
    *status = json_dump_file(job, question, 0) == 0
                  ? run_script(python, folder, signal_number)
                  : td_cli_fail("cannot write %s: %s", question, strerror(errno));
    td_bar_end(&bar);
    json_t *model = *status ? NULL : json_load_file(answer, 0, NULL);
    if (!model && !*status) *status = td_cli_fail("%s ended before it had converted", python);
    json_decref(job);
    free(question);
    free(answer);
    return model;
}
