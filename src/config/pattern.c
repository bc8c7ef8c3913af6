#include "config/pattern.h"

#include <stdlib.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/log.h"

/* TD_PATTERN_LIMITS. The library's own would let it take 20 GB. */
enum { MAX_STEPS = 1000000, MAX_HEAP_KIB = 16 * 1024 };

static td_pattern *compile(const char *expression, uint32_t options, td_error *err) {
    int cause = 0;
    size_t offset = 0;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)expression, PCRE2_ZERO_TERMINATED,
                      options | PCRE2_ANCHORED | PCRE2_ENDANCHORED, &cause, &offset, NULL);
    if (code) return (td_pattern *)code;
    PCRE2_UCHAR message[256];
    pcre2_get_error_message(cause, message, sizeof message);
    td_fail(err, TD_INVALID, "'%s' is no regular expression: %s, at character %zu", expression,
            (const char *)message, offset);
    return NULL;
}

td_pattern *td_pattern_new(const char *expression, td_error *err) {
    return compile(expression, 0, err);
}

static bool matches(const td_pattern *pattern, td_str text, bool *gave_up) {
    if (!pattern) return false;
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    pcre2_match_context *limits = pcre2_match_context_create(NULL);
    if (!match || !limits) abort(); /* no memory */
    pcre2_set_match_limit(limits, MAX_STEPS);
    pcre2_set_heap_limit(limits, MAX_HEAP_KIB);
    int found = pcre2_match((const pcre2_code *)pattern, (PCRE2_SPTR)text.ptr, text.len, 0, 0,
                            match, limits);
    pcre2_match_context_free(limits);
    pcre2_match_data_free(match);
    *gave_up |= found == PCRE2_ERROR_MATCHLIMIT || found == PCRE2_ERROR_HEAPLIMIT;
    return found >= 0;
}

bool td_pattern_matches(const td_pattern *pattern, td_str text) {
    bool gave_up = false, found = matches(pattern, text, &gave_up);
    if (gave_up)
        td_log(TD_WARN,
               "A regular expression counts as no match: it passed the limit of " TD_PATTERN_LIMITS
               ". Write it so that it backtracks less");
    return found;
}

void td_pattern_free(td_pattern *pattern) {
    pcre2_code_free((pcre2_code *)pattern);
}

static td_pattern *take_pattern(td_str *list, td_error *err) {
    char *expression = td_str_dup(td_str_trim(td_str_cut(list, ',')));
    td_pattern *pattern = compile(expression, PCRE2_CASELESS, err);
    free(expression);
    return pattern;
}

bool td_patterns_check(const char *list, td_error *err) {
    for (td_str rest = td_str_of(list); rest.len;) {
        td_pattern *pattern = take_pattern(&rest, err);
        if (!pattern) return false;
        td_pattern_free(pattern);
    }
    return true;
}

bool td_patterns_match(const char *list, td_str text, bool *gave_up) {
    bool found = false;
    for (td_str rest = td_str_of(list); !found && rest.len;) {
        td_error ignored;
        td_pattern *pattern = take_pattern(&rest, &ignored);
        found = matches(pattern, text, gave_up);
        td_pattern_free(pattern);
    }
    return found;
}
