/* A log file that rolls, daily and by size. Private to the log, and for its thread only.
 * It remembers nothing that the file system can tell, so the file may be moved, truncated, removed
 * or shared with another server at any time. */
#pragma once

#include <sys/types.h>

#include "base/log.h"

typedef struct {
    char *folder; /* NULL if there is no file */
    char *path;
    const char *name;
    uint64_t roll_bytes;
    unsigned kept_rolls;
    int fd;
    ino_t inode;
    uint64_t retry_us; /* after a failure, lines are dropped until then */
    bool torn;         /* the last write ended in mid-line */
} td_log_file;

/* Touches no file yet. `name` has no extension, and is borrowed. */
void td_log_file_init(td_log_file *f, const char *folder, const char *name,
                      const td_log_files *limits);
/* Makes the folder and the file even for no text. Returns 0, or the errno of a new failure. */
int td_log_file_append(td_log_file *f, td_str text);
