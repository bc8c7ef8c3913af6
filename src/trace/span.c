/* A record is its size, the head, and a NUL-terminated text for the name, the state and the cause.
 * Then each attribute has its key, and a text or a number after a byte that tells which. */
#include "trace/span.h"

#include <assert.h>
#include <ctype.h>
#include <stdlib.h>

#include "base/url.h"
#include "wire/wire.h"

/* A shorter key would match in too many innocent places. */
enum { MIN_KEY_BYTES = 6 };

static void add(td_span *span, td_attribute attribute) {
    assert(span->head.attribute_count < TD_MAX_SPAN_ATTRIBUTES);
    span->attributes[span->head.attribute_count++] = attribute;
}

void td_span_add_text(td_span *span, const char *key, td_str text) {
    if (text.len) add(span, (td_attribute){td_str_of(key), text, 0, false});
}

void td_span_add_foreign_text(td_span *span, const char *key, td_str text) {
    if (text.len) add(span, (td_attribute){td_str_of(key), text, 0, true});
}

void td_span_add_number(td_span *span, const char *key, uint64_t number) {
    add(span, (td_attribute){td_str_of(key), {0}, (int64_t)number, false});
}

static const char *find(td_str text, td_str part) {
    return part.len && text.len >= part.len ? memmem(text.ptr, text.len, part.ptr, part.len) : NULL;
}

static td_str from(td_str text, const char *at) {
    return (td_str){at, text.len - (size_t)(at - text.ptr)};
}

static void hide_key(td_buf *out, td_str text, td_str key) {
    for (const char *at; (at = find(text, key)); text = from(text, at + key.len)) {
        td_buf_add(out, text.ptr, (size_t)(at - text.ptr));
        td_buf_add_str(out, TD_STR(TD_URL_HIDDEN));
    }
    td_buf_add_str(out, text);
}

/* Of a URL from its "://". It ends at white space, or where the next of a list starts. */
static size_t url_bytes(td_str text) {
    bool in_query = false;
    size_t len = 1;
    for (; len < text.len && !isspace((unsigned char)text.ptr[len]); len++) {
        in_query |= text.ptr[len] == '?' || text.ptr[len] == '#';
        if (!in_query && td_str_starts_i(from(text, text.ptr + len), "://")) break;
    }
    return len;
}

static void hide_urls(td_buf *out, td_str text) {
    for (const char *at; (at = find(text, TD_STR("://")));) {
        td_buf_add(out, text.ptr, (size_t)(at - text.ptr));
        text = from(text, at);
        td_str url = {at, url_bytes(text)};
        char *given = td_str_dup(url), *shown = td_hide_url_secrets(given);
        td_buf_add_str(out, td_str_of(shown));
        free(given);
        free(shown);
        text = from(text, at + url.len);
    }
    td_buf_add_str(out, text);
}

static void put_bounded(td_buf *out, td_str text) {
    char *start = td_buf_reserve(out, TD_MAX_SPAN_TEXT_BYTES + 1);
    size_t len = 0;
    while (text.len && len < TD_MAX_SPAN_TEXT_BYTES) {
        if ((signed char)*text.ptr > 0) {
            start[len++] = *text.ptr++;
            text.len--;
            continue;
        }
        size_t taken = *text.ptr ? td_str_utf8_char(text) : 0;
        td_str character = taken ? (td_str){text.ptr, taken} : TD_STR("\xEF\xBF\xBD");
        if (len + character.len > TD_MAX_SPAN_TEXT_BYTES) break;
        memcpy(start + len, character.ptr, character.len);
        len += character.len;
        text = from(text, text.ptr + TD_MAX(taken, 1U));
    }
    start[len] = '\0';
    out->len += len + 1;
}

/* Secrets go before the text is cut, which could leave half of one unrecognised. */
static void put_foreign(td_buf *out, td_str text, td_str key) {
    text.len = TD_MIN(text.len, (size_t)4 * TD_MAX_SPAN_TEXT_BYTES); /* bounds the work */
    if (!find(text, key) && !find(text, TD_STR("://"))) {
        put_bounded(out, text);
        return;
    }
    td_buf keyless = {0}, shown = {0};
    hide_key(&keyless, text, key);
    hide_urls(&shown, td_buf_str(&keyless));
    put_bounded(out, td_buf_str(&shown));
    td_buf_fini(&keyless);
    td_buf_fini(&shown);
}

static td_str key_in(td_str authorization) {
    const char *space = find(authorization, TD_STR(" "));
    td_str key = td_str_trim(space ? from(authorization, space) : authorization);
    return key.len >= MIN_KEY_BYTES ? key : (td_str){0};
}

void td_span_write(td_buf *out, const td_span *span) {
    size_t mark = out->len;
    td_str key = key_in(span->authorization);
    td_wire_put_u32(out, 0);
    td_buf_add(out, &span->head, sizeof span->head);
    put_bounded(out, span->name);
    put_bounded(out, span->state);
    put_foreign(out, span->cause, key);
    for (size_t i = 0; i < span->head.attribute_count; i++) {
        const td_attribute *a = &span->attributes[i];
        td_buf_add(out, a->key.ptr, a->key.len + 1);
        td_buf_add_char(out, a->text.ptr ? 't' : 'n');
        if (!a->text.ptr) {
            td_buf_add(out, &a->number, sizeof a->number);
        } else if (a->foreign) {
            put_foreign(out, a->text, key);
        } else {
            put_bounded(out, a->text);
        }
    }
    memcpy(out->ptr + mark, &(uint32_t){(uint32_t)(out->len - mark)}, sizeof(uint32_t));
}

size_t td_span_record_bytes(td_str records) {
    uint32_t bytes = 0;
    td_wire_take_u32(&records, &bytes);
    return bytes;
}

bool td_span_take(td_str *records, td_span *span) {
    uint32_t bytes = 0;
    bool ok = td_wire_take_u32(records, &bytes) &&
              td_str_take_copy(records, &span->head, sizeof span->head) &&
              span->head.attribute_count <= TD_MAX_SPAN_ATTRIBUTES &&
              td_str_take_terminated(records, &span->name) &&
              td_str_take_terminated(records, &span->state) &&
              td_str_take_terminated(records, &span->cause);
    for (size_t i = 0; ok && i < span->head.attribute_count; i++) {
        td_attribute *a = &span->attributes[i];
        *a = (td_attribute){0};
        char type = 0;
        ok = td_str_take_terminated(records, &a->key) && td_str_take_copy(records, &type, 1) &&
             (type == 't' ? td_str_take_terminated(records, &a->text)
                          : td_str_take_copy(records, &a->number, sizeof a->number));
    }
    return ok;
}
