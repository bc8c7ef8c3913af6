/* Text as editors save it: its encodings, and characters that only look like ASCII. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Turns a file's bytes into UTF-8. They may be that, UTF-16 or UTF-32 with a byte order mark, or
 * else Windows-1252, which has Latin-1's letters and gets a warning. `name` is for messages. */
bool td_text_decode(td_buf *text, const char *name, td_error *err);
/* From one of iconv's encodings to UTF-8. A failure changes nothing. */
bool td_text_recode(td_buf *text, const char *encoding);
/* Whether it is UTF-16 or UTF-32, by its byte order mark. */
bool td_text_is_wide(td_str bytes);

/* The length of the no-break or invisible space that starts `s`, or 0. */
size_t td_text_odd_space(td_str s);
/* The same of a curly quote. */
size_t td_text_curly_quote(td_str s);
/* As `td_str_trim`, and without odd spaces too. */
td_str td_text_trim(td_str s);
/* Whether it starts and ends with a quote, straight or curly. */
bool td_text_is_quoted(td_str s);
/* Takes off the first line and its end, which is LF, CRLF or CR. Returns it without that. */
td_str td_text_take_line(td_str *text);
/* Whether it is one of `words`, which spaces separate and which may be NULL. */
bool td_text_is_among(td_str word, const char *words);
