#include "metrics/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fs.h"

#define PATIENCE_US (30 * TD_SECOND)

static void note_failure(td_probe *p, const char *cause, const char *last_words) {
    if (!p->failing)
        td_log(p->failure_level, "Metrics from %s are missing: it %s%s%s", p->name, cause,
               *last_words ? ", after: " : "", last_words);
    p->failing = true;
}

static void on_exited(void *data, int wait_status) {
    td_probe *p = data;
    td_tap_close(&p->out);
    td_tap_close(&p->err);
    if (wait_status == 0) {
        p->failing = false;
        return;
    }
    char *how = td_child_describe_exit(wait_status);
    note_failure(p, how, p->err.last_line);
    free(how);
}

/* Pairs, with our end first. */
enum { OUT = 0, ERR = 2, INPUT = 4, FD_COUNT = 5 };

static bool start(td_probe *p, char *const *argv, char *const *env, td_str input, td_error *err) {
    int fds[FD_COUNT] = {-1, -1, -1, -1, memfd_create("torchd-probe", MFD_CLOEXEC)};
    bool ok = (fds[INPUT] >= 0 && pwrite(fds[INPUT], input.ptr, input.len, 0) >= 0 &&
               pipe2(fds + OUT, O_CLOEXEC) == 0 && pipe2(fds + ERR, O_CLOEXEC) == 0) ||
              td_fail(err, TD_INTERNAL, "%s", strerror(errno));
    td_spawn spawn = {
        argv, env, ".", {fds[INPUT], fds[OUT + 1], fds[ERR + 1], fds[INPUT], fds[INPUT]}};
    p->child = (td_child){.exited = on_exited, .data = p};
    ok = ok && td_child_spawn(p->reaper, &p->child, &spawn, err);
    if (ok) {
        td_tap_open(&p->out, p->loop, fds[OUT], TD_INFO, p->name);
        td_tap_open(&p->err, p->loop, fds[ERR], TD_WARN, p->name);
        td_tap_filter_by(&p->out, p->on_output, p->data);
        td_tap_filter_by(&p->err, p->on_errors, p->data);
        fds[OUT] = fds[ERR] = -1;
    }
    td_close_all(fds, FD_COUNT);
    return ok;
}

void td_probe_run(td_probe *p, char *const *argv, char *const *env, td_str input) {
    td_error err;
    if (!p->child.pid) {
        p->started_us = td_now_us();
        if (start(p, argv, env, input, &err)) return;
        td_error_prefix(&err, "did not start: ");
        note_failure(p, err.message, "");
    } else if (td_now_us() - p->started_us >= PATIENCE_US) {
        note_failure(p, "had not ended after 30 s, and is killed", "");
        td_child_kill(&p->child);
    }
}

void td_probe_fini(td_probe *p) {
    td_child_kill(&p->child);
    td_list_remove(&p->child.link);
    td_tap_close(&p->out);
    td_tap_close(&p->err);
}
