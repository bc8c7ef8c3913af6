/* The one place that spawns and reaps processes. Loop thread only.
 * The server is a subreaper, so what a child leaves behind is reaped here too. Each child leads a
 * process group, which the terminal's Ctrl-C does not reach and which dies with it. The kernel
 * kills each child and its group if the server dies. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "io/loop.h"

typedef struct {
    uv_signal_t sigchld;
    td_link children;
} td_reaper;

typedef struct {
    td_link link;
    pid_t pid;                                   /* 0 when not running */
    void (*exited)(void *data, int wait_status); /* set by the caller, as is `data` */
    void *data;
    int tether[2]; /* while it runs */
} td_child;

enum { TD_SPAWN_FDS = 5 };

typedef struct {
    char *const *argv; /* the first is the program's path */
    char *const *env;
    const char *cwd;
    int fds[TD_SPAWN_FDS]; /* become the child's descriptors from 0 */
} td_spawn;

void td_reaper_init(td_reaper *reaper, td_loop *loop);
void td_reaper_fini(td_reaper *reaper);

/* After a success, `child` must stay until `exited` is called. */
bool td_child_spawn(td_reaper *reaper, td_child *child, const td_spawn *spawn, td_error *err);
/* The same for an orphan that leads a group, and that has passed to the server. It must wait for a
 * word from the server before it does anything, and exit if the server has gone. */
bool td_child_adopt(td_reaper *reaper, td_child *child, pid_t pid, td_error *err);
/* SIGKILL to the whole group, if the child still runs. */
void td_child_kill(const td_child *child);
/* Kills it if it still runs, and calls `exited`. Blocks, so it is for when the loop has ended. */
void td_child_end(td_child *child);
/* Runs a short command to its end, and keeps the first 64 KiB of its standard output. Blocks, so it
 * is for start-up. */
bool td_child_output(char *const *argv, uint64_t timeout_us, td_buf *output, td_error *err);
/* A new string, such as "exited with status 3" or "was killed by SIGSEGV". */
char *td_child_describe_exit(int wait_status);
