#include "config/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

td_pattern *td_pattern_new(const char *expression, td_error *err) {
    int cause = 0;
    size_t offset = 0;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)expression, PCRE2_ZERO_TERMINATED,
                                     PCRE2_ANCHORED | PCRE2_ENDANCHORED, &cause, &offset, NULL);
    if (code) return (td_pattern *)code;
    PCRE2_UCHAR message[256];
    pcre2_get_error_message(cause, message, sizeof message);
    td_fail(err, TD_INVALID, "'%s' is no regular expression: %s, at character %zu", expression,
            (const char *)message, offset);
    return NULL;
}

bool td_pattern_matches(const td_pattern *pattern, td_str text) {
    if (!pattern) return false;
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    int found =
        pcre2_match((const pcre2_code *)pattern, (PCRE2_SPTR)text.ptr, text.len, 0, 0, match, NULL);
    pcre2_match_data_free(match);
    return found >= 0;
}

void td_pattern_free(td_pattern *pattern) {
    pcre2_code_free((pcre2_code *)pattern);
}
