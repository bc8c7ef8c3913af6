/* A parser's warnings wait in a buffer, a line each, for a caller who knows the file's name. */
#pragma once

#include "base/buf.h"

/* Only the first few kilobytes are kept. `notes` may be NULL. */
void td_note(td_buf *notes, const char *format, ...) TD_PRINTF(2, 3);
void td_notes_log(const td_buf *notes, const char *name);
