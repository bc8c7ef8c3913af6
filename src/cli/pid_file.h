/* TorchServe's .model_server.pid in the temporary folder. The running server holds a lock on it,
 * and the kernel names the lock's holder, so a stale file can never get another process signalled.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

typedef struct {
    char *path;
    int fd;
    bool was_orphan; /* a server that did not stop cleanly had left the file */
} td_pid_file;

/* TD_CONFLICT if a server is running. Releasing after a failure does nothing. */
bool td_pid_file_claim(td_pid_file *f, td_error *err);
void td_pid_file_release(td_pid_file *f);
/* The running server, ours or TorchServe's; or 0. Not for the holder to call: closing the file
 * would drop its lock. `is_original` may be NULL. */
pid_t td_pid_file_holder(bool *is_original);
