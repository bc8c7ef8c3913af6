/* Tells what a killed process left on disk from what a living one is using. Whoever uses such a
 * file or folder keeps it open and locked, and the lock ends with the process, however that ends.
 * Blocks; any thread may call. */
#pragma once

#include <stdbool.h>

/* Locks `fd`, which is open on the new `path`, for reading. False if a sweep came first: close it,
 * and make another. */
bool td_hold(int fd, const char *path);

/* Removes this user's entries of `dir` that nobody holds and whose path `is_left` accepts. Other
 * machines' locks may not show on a file system that is not known to be local, so there it removes
 * no folder, and no file that changed within the hour. */
void td_sweep(const char *dir, bool (*is_left)(const char *path));
