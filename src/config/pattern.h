/* Regular expressions in settings. TorchServe's are Java's, which PCRE2 reads alike. */
#pragma once

#include "base/error.h"
#include "base/str.h"

/* Of one match, for messages. A match that passes them counts as none. */
#define TD_PATTERN_LIMITS "1000000 steps or 16 MiB"

typedef struct td_pattern td_pattern;

td_pattern *td_pattern_new(const char *expression, td_error *err);
/* Whether all of `text` matches. A NULL pattern matches nothing. */
bool td_pattern_matches(const td_pattern *pattern, td_str text);
void td_pattern_free(td_pattern *pattern);

/* For a list of expressions, separated by commas, in which letter case does not count. */
bool td_patterns_check(const char *list, td_error *err);
/* Sets `*gave_up` if one passed the limits, and never clears it. */
bool td_patterns_match(const char *list, td_str text, bool *gave_up);
