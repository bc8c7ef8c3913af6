/* torchserve, which is also torchd --start and torchd --stop. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "cli/cli.h"
#include "cli/pid_file.h"
#include "cli/platforms.h"
#include "cli/server.h"
#include "config/secrets.h"

#define STOP_WAIT_US (60 * TD_SECOND)

static bool remove_orphan_pid_file(void) {
    td_pid_file pid_file;
    td_error ignored;
    bool found = td_pid_file_claim(&pid_file, &ignored) && pid_file.was_orphan;
    td_pid_file_release(&pid_file);
    return found;
}

static int stop(const td_settings *s) {
    bool is_original = false;
    pid_t pid = td_pid_file_holder(&is_original);
    if (!pid) {
        if (remove_orphan_pid_file()) puts("Removing orphan pid file.");
        puts("TorchServe is not currently running.");
        if (isatty(STDOUT_FILENO) && !td_cli_is_torchserve())
            puts("--stop finds only what --start has started. 'torchd serve' ends on Ctrl-C or "
                 "SIGTERM.");
        return 0;
    }
    if (kill(pid, SIGTERM) != 0) {
        if (errno != ESRCH)
            return td_cli_fail("cannot stop process %d: %s", (int)pid, strerror(errno));
        puts("TorchServe already stopped.");
        return 0;
    }
    for (uint64_t deadline_us = td_now_us() + STOP_WAIT_US; td_pid_file_holder(NULL) == pid;) {
        if (td_now_us() > deadline_us) {
            puts("Stopping TorchServe took too long.");
            return TD_EXIT_FAILURE;
        }
        usleep(10 * 1000);
    }
    if (is_original) remove_orphan_pid_file(); /* ours removes its own */
    if (!td_enabled(s, TD_S_FOREGROUND)) puts("TorchServe has stopped.");
    return 0;
}

static int run_server(const char *command, const td_invocation *in, int started_fd) {
    const td_settings *s = &in->settings;
    td_pid_file pid_file;
    td_error err;
    if (!td_pid_file_claim(&pid_file, &err)) {
        if (err.code == TD_CONFLICT && td_cli_is_torchserve())
            return td_cli_fail(
                "TorchServe is already running, please use torchserve --stop to stop TorchServe.");
        if (err.code == TD_CONFLICT) return td_cli_fail("%s", err.message);
        td_log(TD_WARN, "--stop will not find this server: %s", err.message);
    }
    if (pid_file.was_orphan) td_say("Removing orphan pid file.");
    td_platform_show_server(s, in->argc, in->argv);
    int status = td_server_run(
        &(td_server_args){.settings = s, .command = command, .started_fd = started_fd});
    td_pid_file_release(&pid_file);
    return status;
}

/* As in TorchServe, the server keeps the caller's outputs, folder and process group. Unlike there,
 * the command returns only when the server has started, and tells the truth if it has not. */
static int run_in_background(const char *command, const td_invocation *in) {
    int started[2];
    pid_t pid = pipe2(started, O_CLOEXEC) == 0 ? fork() : -1;
    if (pid < 0) return td_cli_fail("cannot start the server: %s", strerror(errno));
    close(started[pid == 0 ? 0 : 1]);
    if (pid == 0) return run_server(command, in, started[1]);

    char sign = 0;
    bool has_started = read(started[0], &sign, 1) == 1;
    close(started[0]);
    if (has_started) return 0;
    waitpid(pid, NULL, 0);
    return TD_EXIT_FAILURE;
}

static int run(const char *command, td_invocation *in) {
    const td_settings *s = &in->settings;
    if (in->positional_count)
        return td_cli_usage_error("unexpected '%s'; name models with --models, or put the command "
                                  "before its flags",
                                  in->positional[0]);
    if (td_enabled(s, TD_S_STOP))
        return td_enabled(s, TD_S_START) ? td_cli_usage_error("give --start or --stop, not both")
                                         : stop(s);
    const char *temp = getenv("TEMP");
    if (temp && *temp && !td_is_dir(temp))
        return td_cli_fail("Invalid temp directory: %s, please check TEMP environment variable.",
                           temp);
    if (!td_invocation_configure_server(in)) return TD_EXIT_FAILURE;
    if (!*td_text(s, TD_S_MODEL_STORE))
        return td_cli_fail("Missing mandatory parameter --model-store");
    td_secrets_leave_environment(s);
    return td_enabled(s, TD_S_FOREGROUND) ? run_server(command, in, -1)
                                          : run_in_background(command, in);
}

int td_cli_torchserve(const char *command, int argc, char **argv) {
    td_invocation in;
    int status = 0;
    if (td_invocation_parse(&in, TD_DOOR_TORCHSERVE, argc, argv, &status))
        status = run(command, &in);
    td_invocation_fini(&in);
    return status;
}
