#include "trial/interrupt.h"

#include <signal.h>
#include <unistd.h>

static volatile sig_atomic_t caught;

void td_interrupt(int number) {
    caught = number;
}

void td_interrupt_catch(void) {
    const struct sigaction once = {.sa_handler = td_interrupt,
                                   .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
    sigaction(SIGINT, &once, NULL);
    sigaction(SIGTERM, &once, NULL);
}

pid_t td_interrupt_fork(void) {
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    pid_t pid = fork();
    if (pid == 0) {
        signal(SIGINT, SIG_DFL);
        signal(SIGTERM, SIG_DFL);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    return pid;
}

int td_interrupted(void) {
    return caught;
}

void td_interrupt_pass_on(void) {
    if (!caught) return;
    signal(caught, SIG_DFL);
    raise(caught);
}
