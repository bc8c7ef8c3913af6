#include "grpc/status.h"

#include <ctype.h>

#include "base/clock.h"

td_grpc_status td_grpc_status_of(unsigned http_status) {
    /* As TorchServe has it. */
    static const struct {
        unsigned http;
        td_grpc_status grpc;
    } statuses[] = {
        {400, TD_GRPC_INVALID_ARGUMENT},  {401, TD_GRPC_UNAUTHENTICATED},
        {403, TD_GRPC_PERMISSION_DENIED}, {404, TD_GRPC_NOT_FOUND},
        {409, TD_GRPC_ABORTED},           {413, TD_GRPC_RESOURCE_EXHAUSTED},
        {416, TD_GRPC_OUT_OF_RANGE},      {429, TD_GRPC_RESOURCE_EXHAUSTED},
        {499, TD_GRPC_CANCELLED},         {501, TD_GRPC_UNIMPLEMENTED},
        {503, TD_GRPC_UNAVAILABLE},       {504, TD_GRPC_DEADLINE_EXCEEDED},
    };
    for (size_t i = 0; i < TD_COUNT(statuses); i++)
        if (statuses[i].http == http_status) return statuses[i].grpc;
    if (http_status / 100 == 4) return TD_GRPC_FAILED_PRECONDITION;
    return http_status / 100 == 5 ? TD_GRPC_INTERNAL : TD_GRPC_UNKNOWN;
}

void td_grpc_add_details(td_buf *out, td_str text) {
    enum { LONGEST_CHARACTER = sizeof "%F0%9F%98%80" - 1, ELLIPSIS = sizeof "..." - 1 };
    size_t end = out->len + TD_GRPC_MAX_DETAILS_BYTES - LONGEST_CHARACTER - ELLIPSIS;
    /* HTTP/2 forbids blanks at the ends of a value. */
    for (text = td_str_trim(text); text.len && out->len <= end;) {
        size_t len = td_str_utf8_char(text);
        td_str character = len ? (td_str){text.ptr, len} : TD_STR("\xEF\xBF\xBD");
        for (size_t i = 0; i < character.len; i++) {
            unsigned char c = (unsigned char)character.ptr[i];
            if (c >= ' ' && c <= '~' && c != '%') {
                td_buf_add_char(out, (char)c);
            } else {
                td_buf_printf(out, "%%%02X", c);
            }
        }
        len = TD_MAX(len, (size_t)1);
        text = (td_str){text.ptr + len, text.len - len};
    }
    if (text.len) td_buf_add_str(out, TD_STR("..."));
}

bool td_grpc_read_timeout(td_str text, uint64_t *timeout_us) {
    enum { MOST_DIGITS = 8, NS_PER_US = 1000 };
    static const char units[] = "HMSmun";
    static const uint64_t unit_us[] = {3600 * TD_SECOND, 60 * TD_SECOND, TD_SECOND, TD_MS, 1, 0};
    int64_t count = 0;
    if (text.len < 2 || text.len > MOST_DIGITS + 1 || !isdigit((unsigned char)text.ptr[0]) ||
        !td_str_to_int((td_str){text.ptr, text.len - 1}, &count))
        return false;
    const char *unit = memchr(units, text.ptr[text.len - 1], sizeof units - 1);
    if (!unit) return false;
    *timeout_us = *unit == 'n' ? ((uint64_t)count + NS_PER_US - 1) / NS_PER_US
                               : (uint64_t)count * unit_us[unit - units];
    return true;
}
