/* A model's template: a copy of its first Python worker, the seed, taken when the slow part of the
 * load was done. Later workers are forked from it. docs/wire.md has the messages.
 *
 * The seed starts and fails as any worker does, so a template that cannot be had costs no second
 * load. Meanwhile the model's other workers wait, with no process and no deadline of their own: the
 * seed's covers them, and then the template's timer. Whatever goes wrong, the template is dropped
 * and they start as fresh processes. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "model/internal.h"

#define FORK_TIMEOUT_US (5 * TD_SECOND)
enum { MAX_REASON_BYTES = 512 };

struct td_template {
    td_model *model;
    const td_worker *seed; /* until it has answered */
    unsigned threads;      /* of each worker: the libraries read that at import */
    td_child child;
    int fd;
    td_watch *watch; /* NULL once dropped */
    td_timer *timer;
    bool forking;
    td_ends ends; /* while forking */
};

static td_worker *first_waiting(const td_model *m) {
    TD_EACH(td_worker, w, &m->workers, link) {
        if (w->awaits_template) return w;
    }
    return NULL;
}

void td_template_drop(td_model *m) {
    td_template *t = m->templates.current;
    if (!t) return;
    m->templates.current = NULL;
    td_watch_free(t->watch);
    t->watch = NULL;
    close(t->fd);
    td_timer_free(t->timer);
    if (t->forking) td_ends_close(&t->ends);
    if (t->child.pid) {
        td_child_kill(&t->child);
        m->templates.ending++;
    } else {
        free(t);
    }
    td_model_changed(m);
}

static void lose(td_template *t, const char *why) {
    td_log(TD_WARN, "%s lost the process that its workers fork from: %s. They start afresh",
           t->model->package.name, why);
    td_template_drop(t->model);
}

static void on_exited(void *data, int wait_status) {
    td_template *t = data;
    td_model *m = t->model;
    if (t->watch) {
        char *how = td_child_describe_exit(wait_status), *why = td_format("it %s", how);
        lose(t, why);
        free(why);
        free(how);
        return;
    }
    m->templates.ending--;
    td_model_changed(m);
    free(t);
}

static void on_timeout(void *data) {
    lose(data, "it did not answer in time");
}

static bool was_asked_to_share(const td_model *m) {
    return td_enabled(&m->settings, TD_S_SHARE_WEIGHTS);
}

/* `reason` is empty if forking would gain nothing. */
static void give_up(td_model *m, const char *reason) {
    if (was_asked_to_share(m)) {
        td_log(TD_WARN, "%s: share_weights is ignored, since %s", m->package.name, reason);
    } else if (*reason) {
        td_log(TD_INFO, "%s starts each worker afresh, since %s", m->package.name, reason);
    }
    m->templates.unfit = true;
    td_template_drop(m);
}

static void on_seed_answer(td_template *t, pid_t pid, const char *reason) {
    td_model *m = t->model;
    td_error err;
    t->seed = NULL;
    if (pid <= 0) {
        give_up(m, reason);
    } else if (!td_child_adopt(&m->host->reaper, &t->child, pid, &err)) {
        give_up(m, err.message);
    } else {
        td_log(TD_DEBUG, "%s forks its workers from process %d", m->package.name, (int)pid);
        td_model_changed(m);
    }
}

static void on_forked(td_template *t, pid_t pid, const char *reason) {
    td_worker *w = first_waiting(t->model);
    td_error err;
    if (pid <= 0) {
        lose(t, reason);
    } else if (w && !td_worker_take_fork(w, pid, &t->ends, &err)) {
        lose(t, err.message);
    } else {
        td_ends_close(&t->ends); /* a fork that nobody wants any more exits at its socket's end */
        t->forking = false;
        td_timer_set(t->timer, TD_NEVER);
        td_model_changed(t->model);
    }
}

static void on_readable(void *data, bool readable, bool writable) {
    (void)readable, (void)writable;
    td_template *t = data;
    struct {
        int32_t pid;
        char reason[MAX_REASON_BYTES];
    } answer = {0};
    ssize_t n = recv(t->fd, &answer, sizeof answer - 1, 0);
    if (n < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (n <= 0) {
        /* The seed or the template is ending, and its status will say why. */
        td_watch_readable(t->watch, false);
        if (!t->seed) td_timer_advance(t->timer, td_now_us() + FORK_TIMEOUT_US);
    } else if (t->seed) {
        on_seed_answer(t, answer.pid, answer.reason);
    } else if (t->forking) {
        on_forked(t, answer.pid, answer.reason);
    } else {
        lose(t, "it spoke out of turn");
    }
}

static bool send_ends(const td_template *t, char *label) {
    union {
        struct cmsghdr head;
        char bytes[CMSG_SPACE(sizeof t->ends.theirs)];
    } control;
    memset(&control, 0, sizeof control);
    control.head.cmsg_len = CMSG_LEN(sizeof t->ends.theirs);
    control.head.cmsg_level = SOL_SOCKET;
    control.head.cmsg_type = SCM_RIGHTS;
    memcpy(control.bytes + CMSG_LEN(0), t->ends.theirs, sizeof t->ends.theirs);
    struct iovec text = {.iov_len = strlen(label)};
    text.iov_base = label;
    struct msghdr message = {.msg_iov = &text,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    return sendmsg(t->fd, &message, MSG_NOSIGNAL) >= 0;
}

static void ask_for_fork(td_template *t, const td_worker *w) {
    td_error err;
    t->forking = td_ends_open(&t->ends, &err);
    if (!t->forking) {
        lose(t, err.message);
    } else if (!send_ends(t, w->label)) {
        lose(t, strerror(errno));
    } else {
        td_timer_set(t->timer, td_now_us() + FORK_TIMEOUT_US);
    }
}

void td_template_follow(td_model *m) {
    if (td_list_empty(&m->workers)) td_template_drop(m); /* an unloaded model keeps no memory */
    td_template *t = m->templates.current;
    td_worker *w = first_waiting(m);
    if (t && w && !t->seed && !t->forking) ask_for_fork(t, w);
    /* All at once, and none as a seed: a model that cannot load is to say so after one more try. */
    if (!m->templates.current)
        while ((w = first_waiting(m))) td_worker_start_afresh(w);
}

bool td_template_will_fork(td_model *m) {
    const td_template *t = m->templates.current;
    if (t && t->threads != td_thread_share(m) && !first_waiting(m)) td_template_drop(m);
    return m->templates.current;
}

static const char *obstacle(const td_model *m) {
    if (m->package.native) return "the model does not run in Python";
    if (m->modes.ranks) return "the model runs under torchrun";
    if (m->gpus.per_worker) return "each worker sees GPUs of its own";
    if (m->modes.policy.lanes != TD_LANES_IN_TURN) return "the model's batches overlap";
    return NULL;
}

const char *td_template_kind(const td_model *m) {
    if (was_asked_to_share(m)) return "weights";
    return td_source_of(&m->settings, TD_S_SHARE_WEIGHTS) == TD_FROM_DEFAULT ? "either" : "imports";
}

int td_template_sow(const td_worker *w) {
    td_model *m = w->model;
    bool wanted = was_asked_to_share(m) || td_enabled(&m->settings, TD_S_FORK_WORKERS);
    if (!wanted || m->templates.unfit) return -1;
    const char *why_not = obstacle(m);
    if (why_not) {
        if (was_asked_to_share(m)) give_up(m, why_not);
        return -1;
    }
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0) return -1;
    td_template *t = m->templates.current = td_calloc(1, sizeof *t);
    *t = (td_template){.model = m, .seed = w, .threads = td_thread_share(m), .fd = pair[0]};
    t->child = (td_child){.exited = on_exited, .data = t};
    t->watch = td_watch_new(m->host->loop, t->fd, on_readable, t);
    t->timer = td_timer_new(m->host->loop, on_timeout, t);
    return pair[1];
}

void td_template_note_load_end(const td_worker *w) {
    td_template *t = w->model->templates.current;
    /* Its answer came before its READY, but on another socket. */
    if (t && t->seed == w && w->state == TD_WORKER_READY) on_readable(t, true, false);
    t = w->model->templates.current;
    if (t && t->seed == w) td_template_drop(w->model);
}

void td_template_advise(const td_worker *w, uint64_t load_us) {
    td_model *m = w->model;
    if (!w->restarts || load_us < TD_SECOND || obstacle(m) || m->templates.advised ||
        was_asked_to_share(m) || td_enabled(&m->settings, TD_S_FORK_WORKERS) ||
        td_source_of(&m->settings, TD_S_FORK_WORKERS) != TD_FROM_DEFAULT)
        return;
    m->templates.advised = true;
    td_log(TD_INFO,
           "%s took %.1f s to start again; with fork_workers=true it would skip its imports",
           w->label, (double)load_us / TD_SECOND);
}
