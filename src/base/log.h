/* The process's log, on standard output. Any thread may call.
 * After `td_log_start` a thread of its own does the writing, so a stalled reader never stalls the
 * caller: past 4 MiB of waiting text, lines are dropped and counted. Control characters are
 * escaped, and further lines of one entry are indented, so no text can pose as an entry. */
#pragma once

#include "base/mem.h"
#include "base/str.h"

typedef enum { TD_DEBUG, TD_INFO, TD_WARN, TD_ERROR } td_level;

void td_log_set_level(td_level level);
void td_log_start(void);
/* Waits, for at most two seconds, until everything logged so far is written. */
void td_log_flush(void);

bool td_log_wants(td_level level);
#define td_log(level, ...) (td_log_wants(level) ? td_log_always(level, __VA_ARGS__) : (void)0)
/* For a log that has a switch of its own. */
void td_log_always(td_level level, const char *format, ...) TD_PRINTF(2, 3);
/* A line for the person at the terminal: no time, no level, never filtered. */
void td_say(const char *format, ...) TD_PRINTF(1, 2);
