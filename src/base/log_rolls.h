/* What a log file leaves behind when it rolls. Private to the log, and for its thread only.
 * NAME.log becomes NAME.25-Dec.log.rolled, and then, on another thread, NAME.25-Dec.log.gz. Further
 * rolls of one day are NAME.25-Dec.1.log.gz and so on. */
#pragma once

#include <stdbool.h>
#include <time.h>

/* Renames the file after the day of `written`. On failure errno says why. */
bool td_log_rolls_add(const char *folder, const char *name, time_t written);
/* Has all but the newest `kept` removed and the rest compressed, those of an earlier run too.
 * Returns at once, and borrows the strings for good. */
void td_log_rolls_tidy(const char *folder, const char *name, unsigned kept);
