/* The process's log: standard output, and TorchServe's five files. Any thread may call.
 * After `td_log_start` a caller only copies its text into a queue, and a thread of its own formats
 * and writes, so a stalled reader or disk never stalls the caller: past 4 MiB of waiting text,
 * lines are dropped and counted. Control characters are escaped, and further lines of one entry are
 * indented, so no text can pose as an entry. */
#pragma once

#include "base/mem.h"
#include "base/str.h"

typedef enum { TD_DEBUG, TD_INFO, TD_WARN, TD_ERROR } td_level;
typedef enum { TD_LOG_PLAIN, TD_LOG_TORCHSERVE, TD_LOG_JSON } td_log_format;

/* Each has a file. Standard output and the server's file get the lines of all, if their level
 * passes. The last three have switches of their own, so the level keeps nothing out of their files,
 * nor off standard output if they have no file. */
typedef enum {
    TD_LOGGER_SERVER,
    TD_LOGGER_MODEL,
    TD_LOGGER_ACCESS,
    TD_LOGGER_TS_METRICS,
    TD_LOGGER_MODEL_METRICS,
    TD_LOGGER_COUNT,
} td_logger;

typedef struct {
    const char *folder, *metrics_folder; /* "" for no files */
    uint64_t roll_bytes;
    unsigned kept_rolls; /* of each file */
} td_log_files;

/* Keeps lines back until `td_log_configure` or `td_log_flush`: reading the settings gives warnings
 * before it has told their format. */
void td_log_hold(void);
/* Before `td_log_start`. */
void td_log_configure(td_level level, td_log_format format);
/* The files get what was logged before this, too. */
void td_log_start(const td_log_files *files);
/* Waits, for at most two seconds, until everything logged so far is written. */
void td_log_flush(void);
td_log_format td_log_current_format(void);
/* Since the start. */
uint64_t td_log_dropped_lines(void);

bool td_log_wants(td_level level);
#define td_log(level, ...) (td_log_wants(level) ? td_log_at(level, __VA_ARGS__) : (void)0)
void td_log_at(td_level level, const char *format, ...) TD_PRINTF(2, 3);
/* For a warning that could flood the log: true at most once in each `quiet_us`. */
static inline bool td_log_may_repeat(uint64_t *quiet_until_us, uint64_t quiet_us, uint64_t now_us) {
    if (now_us < *quiet_until_us) return false;
    *quiet_until_us = now_us + quiet_us;
    return true;
}

/* A line for the person at the terminal: no time, no level, never filtered. It goes to no file, as
 * it may hold a key. */
void td_say(const char *format, ...) TD_PRINTF(1, 2);
/* The same, with an entry in the server's file. */
void td_say_and_log(const char *format, ...) TD_PRINTF(1, 2);

typedef struct {
    td_logger logger;
    td_level level;
    td_str source;    /* the child that wrote it, or empty */
    bool from_stderr; /* of that child */
    td_str text;
    td_str members; /* for the JSON format: `,"name":value`, repeated */
} td_log_entry;

void td_log_put(const td_log_entry *entry);
