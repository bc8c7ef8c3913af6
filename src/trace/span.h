/* A span that has ended, and the plain record in which it waits and travels to torchd-otlp. Making
 * protobuf of it is that program's work, so that the loop only copies. No I/O. */
#pragma once

#include "trace/context.h"

enum { TD_MAX_SPAN_ATTRIBUTES = 16, TD_MAX_SPAN_TEXT_BYTES = 1024 };

typedef struct {
    td_trace_context own, parent, link; /* the last two may be unset */
    bool is_server;                     /* its parent, if any, is in another process */
    bool failed;
    uint8_t attribute_count;
    uint64_t start_us, end_us; /* by `td_now_us` */
} td_span_head;

typedef struct {
    td_str key;
    td_str text; /* `ptr` is NULL for a number */
    int64_t number;
    bool foreign;
} td_attribute;

/* It borrows its texts, which may hold any bytes. */
typedef struct {
    td_span_head head;
    td_str name, state;
    td_str cause;         /* if it failed */
    td_str authorization; /* the request's header, whose key an error's message might repeat */
    td_attribute attributes[TD_MAX_SPAN_ATTRIBUTES];
} td_span;

/* These two do nothing for an empty text. The second is for what a client wrote. */
void td_span_add_text(td_span *span, const char *key, td_str text);
void td_span_add_foreign_text(td_span *span, const char *key, td_str text);
void td_span_add_number(td_span *span, const char *key, uint64_t number);

/* Each text is cut to the limit, and made UTF-8 with no NUL. The cause and foreign texts also lose
 * that key, and the secrets of URLs. */
void td_span_write(td_buf *out, const td_span *span);
/* The size of the record that starts `records`, which must be whole. */
size_t td_span_record_bytes(td_str records);
/* Takes a record off the front; false if there is none. Its texts have a NUL after them. */
bool td_span_take(td_str *records, td_span *span);
