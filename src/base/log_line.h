/* How an entry is spelt in each format, and pieces for those who make entries. */
#pragma once

#include "base/buf.h"
#include "base/log.h"

/* Adds the line, with its end. `brief` asks for TorchServe's form without level, thread and logger.
 * One thread at a time. */
void td_log_add_line(td_buf *out, td_log_format format, const td_log_entry *entry, uint64_t wall_us,
                     bool brief);
/* The same in the plain format, for a terminal. */
void td_log_add_colored_line(td_buf *out, const td_log_entry *entry, uint64_t wall_us);
/* The text alone, escaped as in a line. */
void td_log_add_text(td_buf *out, td_str text);
/* Any bytes as a JSON string that stays on one line. */
void td_log_add_json(td_buf *out, td_str text);
/* `,"name":"text"` */
void td_log_add_member(td_buf *out, const char *name, td_str text);
/* Several times faster than printf, which counts with eight lines to a request. */
void td_log_add_count(td_buf *out, uint64_t number);
/* As Java prints a double: 1.0, 0.25, 1.8E7. JSON reads that too, if it is finite. */
void td_log_add_real(td_buf *out, double number);
