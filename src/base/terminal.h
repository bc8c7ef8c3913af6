/* What may be written to a terminal: colour, and text that others wrote. */
#pragma once

#include "base/buf.h"

typedef enum { TD_PLAIN, TD_BOLD, TD_DIM, TD_RED, TD_YELLOW, TD_GREEN } td_style;

/* Whether it is a terminal that knows escape sequences. */
bool td_terminal_is_capable(int fd);
/* That, unless NO_COLOR is set. */
bool td_terminal_has_color(int fd);
/* 80 if it does not say. */
unsigned td_terminal_columns(int fd);

/* The sequence that starts a style, which TD_PLAIN's ends; "" without `color`. */
const char *td_style_code(bool color, td_style style);
/* Adds `text` with \xNN for each byte that could act on a terminal. Tabs and line feeds stay. */
void td_terminal_add_text(td_buf *out, td_str text);
/* The start of UTF-8 text that fits on `*columns`, which becomes what it fills. A character of
 * three bytes or more counts as two, since most are wide. */
td_str td_terminal_fit(td_str text, size_t *columns);
