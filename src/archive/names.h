/* The names of files, as Windows and macOS put them into archives. Needs a UTF-8 locale. */
#pragma once

#include <stdbool.h>

/* A new string: in UTF-8 with its accents composed, and with / between folders. A name that is not
 * UTF-8 is taken for code page 437, as the zip format says. NULL gives NULL. */
char *td_plain_name(const char *name);
/* Whether Windows or macOS would take the two for one file's. */
bool td_names_match(const char *a, const char *b);
/* Whether the path is, or lies in, something that a file manager adds unasked. */
bool td_is_desktop_litter(const char *path);
