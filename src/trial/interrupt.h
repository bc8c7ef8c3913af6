/* Ctrl-C, SIGTERM or a closed pipe: the command ends its trial, cleans up, and only then dies. */
#pragma once

#include <sys/types.h>

/* A second signal ends the process at once. */
void td_interrupt_catch(void);
/* A fork whose child catches nothing: it would swallow the signal that is to stop it. */
pid_t td_interrupt_fork(void);
/* As if that signal had been caught. */
void td_interrupt(int number);
/* The signal, or 0. */
int td_interrupted(void);
/* Dies of the signal, if there was one: a shell stops its loop only on seeing that. */
void td_interrupt_pass_on(void);
