#include "io/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fs.h"

static td_child *find_child(td_reaper *reaper, pid_t pid) {
    TD_EACH(td_child, child, &reaper->children, link) {
        if (child->pid == pid) return child;
    }
    return NULL;
}

/* PR_SET_PDEATHSIG reaches a child, but not the processes that it starts. So the server holds both
 * ends of a pipe, each set to send SIGKILL to the child's group when the other closes. The kernel
 * closes them when the server dies, and no process has to be running or awake for that. */
static void tie_group(const int tether[2], pid_t leader) {
    for (int i = 0; i < 2; i++)
        if (fcntl(tether[i], F_SETSIG, SIGKILL) == 0 && fcntl(tether[i], F_SETOWN, -leader) == 0)
            fcntl(tether[i], F_SETFL, O_ASYNC);
}

static void cut_tether(const td_child *child) {
    close(child->tether[0]);
    close(child->tether[1]);
}

void td_child_end(td_child *child) {
    if (child->pid <= 0) return;
    td_child_kill(child);
    int status = 0;
    waitpid(child->pid, &status, 0);
    cut_tether(child);
    td_list_remove(&child->link);
    child->pid = 0;
    child->exited(child->data, status);
}

static void reap(uv_signal_t *handle, int signal_number) {
    (void)signal_number;
    for (;;) {
        /* Look before reaping: until then the group's id cannot pass to another process. */
        siginfo_t info = {0};
        if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid == 0) return;
        td_child *child = find_child(handle->data, info.si_pid);
        if (child) {
            td_child_end(child);
        } else {
            waitpid(info.si_pid, NULL, 0);
        }
    }
}

void td_reaper_init(td_reaper *reaper, td_loop *loop) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    td_list_init(&reaper->children);
    uv_signal_init(&loop->uv, &reaper->sigchld);
    reaper->sigchld.data = reaper;
    uv_signal_start(&reaper->sigchld, reap, SIGCHLD);
}

void td_reaper_fini(td_reaper *reaper) {
    uv_close((uv_handle_t *)&reaper->sigchld, NULL);
}

typedef struct {
    int cause;
    bool at_chdir;
} spawn_failure;

/* Runs between vfork and exec, in the server's memory: it may make only system calls. Inlined, its
 * variables would lie in the frame that the server comes back to. */
__attribute__((noinline)) static _Noreturn void become(const td_spawn *spawn, const int tether[2],
                                                       pid_t server, int report_fd) {
    for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != server) _exit(1); /* it died before the line above */
    tie_group(tether, getpid());

    /* Out of the way first: a source may sit on another's target. */
    report_fd = fcntl(report_fd, F_DUPFD_CLOEXEC, TD_SPAWN_FDS);
    int moved[TD_SPAWN_FDS];
    for (int i = 0; i < TD_SPAWN_FDS; i++)
        moved[i] = fcntl(spawn->fds[i], F_DUPFD_CLOEXEC, TD_SPAWN_FDS);
    bool ok = true;
    for (int i = 0; ok && i < TD_SPAWN_FDS; i++) ok = moved[i] >= 0 && dup2(moved[i], i) == i;

    spawn_failure failure = {.at_chdir = ok && chdir(spawn->cwd) != 0};
    if (ok && !failure.at_chdir) {
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        execve(spawn->argv[0], spawn->argv, spawn->env);
    }
    failure.cause = errno;
    _exit(write(report_fd, &failure, sizeof failure) < 0 ? 126 : 127);
}

static bool start(td_child *child, const td_spawn *spawn, td_error *err) {
    int report[2];
    bool tied = pipe2(child->tether, O_CLOEXEC) == 0;
    if (!tied || pipe2(report, O_CLOEXEC) != 0) {
        td_fail(err, TD_INTERNAL, "cannot run %s: %s", spawn->argv[0], strerror(errno));
        if (tied) cut_tether(child);
        return false;
    }

    /* Blocked, so that none of the server's handlers runs in the child. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t server = getpid();
    /* Not fork, whose cost grows with all that the server holds; and it waits for the exec anyway.
     * posix_spawn cannot ask for the signal at its parent's death. */
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    pid_t pid = vfork();
    if (pid == 0) become(spawn, child->tether, server, report[1]);
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    spawn_failure failure = {.cause = errno};
    close(report[1]);
    /* The pipe closes unwritten when exec succeeds. */
    bool started = pid > 0 && read(report[0], &failure, sizeof failure) == 0;
    close(report[0]);
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    if (!started) cut_tether(child);
    if (!started)
        return td_fail(err, TD_INTERNAL, "cannot %s %s: %s", failure.at_chdir ? "enter" : "run",
                       failure.at_chdir ? spawn->cwd : spawn->argv[0], strerror(failure.cause));
    child->pid = pid;
    return true;
}

bool td_child_spawn(td_reaper *reaper, td_child *child, const td_spawn *spawn, td_error *err) {
    if (!start(child, spawn, err)) return false;
    td_list_append(&reaper->children, &child->link);
    return true;
}

bool td_child_adopt(td_reaper *reaper, td_child *child, pid_t pid, td_error *err) {
    siginfo_t info;
    /* Only a child of ours keeps its id until we reap it, so no other may ever be signalled. */
    if (pid <= 0 || waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
        getpgid(pid) != pid || find_child(reaper, pid))
        return td_fail(err, TD_INTERNAL, "process %d did not pass to the server", (int)pid);
    if (pipe2(child->tether, O_CLOEXEC) != 0)
        return td_fail(err, TD_INTERNAL, "the server has no pipe for process %d: %s", (int)pid,
                       strerror(errno));
    tie_group(child->tether, pid);
    child->pid = pid;
    td_list_append(&reaper->children, &child->link);
    return true;
}

/* False if the deadline came first. */
static bool collect(pid_t pid, int fd, uint64_t deadline_us, td_buf *output, int *wait_status) {
    enum { MAX_OUTPUT_BYTES = 64 * 1024, STEP_MS = 2 };
    for (bool ended = false; td_now_us() < deadline_us;) {
        char bytes[4096];
        ssize_t n = read(fd, bytes, sizeof bytes);
        if (n > 0) {
            if (output->len < MAX_OUTPUT_BYTES) td_buf_add(output, bytes, (size_t)n);
        } else if (ended) {
            return true;
        } else {
            ended = waitpid(pid, wait_status, WNOHANG) == pid;
            if (!ended) poll(NULL, 0, STEP_MS);
        }
    }
    return false;
}

bool td_child_output(char *const *argv, uint64_t timeout_us, td_buf *output, td_error *err) {
    int out[2] = {-1, -1}, nothing = open("/dev/null", O_RDWR | O_CLOEXEC), status = 0;
    bool ok =
        (nothing >= 0 && pipe2(out, O_CLOEXEC) == 0 && fcntl(out[0], F_SETFL, O_NONBLOCK) == 0) ||
        td_fail(err, TD_INTERNAL, "cannot run %s: %s", argv[0], strerror(errno));
    td_child child = {0};
    td_spawn spawn = {argv, environ, "/", {nothing, out[1], nothing, nothing, nothing}};
    ok = ok && start(&child, &spawn, err);
    if (ok && !collect(child.pid, out[0], td_now_us() + timeout_us, output, &status)) {
        td_child_kill(&child); /* the reaper collects it */
        ok = td_fail(err, TD_INTERNAL, "%s did not end within %u s", argv[0],
                     (unsigned)(timeout_us / TD_SECOND));
    } else if (ok && status != 0) {
        char *how = td_child_describe_exit(status);
        ok = td_fail(err, TD_INTERNAL, "%s %s", argv[0], how);
        free(how);
    }
    if (child.pid) cut_tether(&child);
    int fds[] = {out[0], out[1], nothing};
    td_close_all(fds, TD_COUNT(fds));
    return ok;
}

void td_child_kill(const td_child *child) {
    if (child->pid <= 0) return;
    kill(-child->pid, SIGKILL);
    kill(child->pid, SIGKILL); /* in case it left its group */
}

char *td_child_describe_exit(int wait_status) {
    if (WIFEXITED(wait_status)) return td_format("exited with status %d", WEXITSTATUS(wait_status));
    int number = WTERMSIG(wait_status);
    const char *name = sigabbrev_np(number);
    if (!name) return td_format("was killed by signal %d", number);
    return td_format("was killed by SIG%s%s", name,
                     number == SIGKILL ? " (the kernel does that when memory runs out)" : "");
}
