#include "net/form.h"

#include <ctype.h>
#include <microhttpd.h>
#include <stdlib.h>

#include "base/log.h"
#include "net/multipart.h"

typedef struct {
    td_arena *arena;
    td_buf fields; /* of td_input */
    size_t seen;
    bool warned; /* or a few KB of repeats would make a thousand lines */
} splitter;

td_str td_media_type(td_arena *arena, td_str content_type) {
    td_str type = td_arena_copy(arena, td_str_trim(td_str_cut(&content_type, ';')));
    for (char *c = (char *)type.ptr; *c; c++) *c = (char)tolower((unsigned char)*c);
    return type;
}

bool td_form_is_plausible(td_str body) {
    /* Base64's padding would make a name of all of it. */
    td_str after_name = body;
    td_str_cut(&after_name, '=');
    if (after_name.len == 0 || td_str_is(after_name, "=")) return false;
    while (body.len) {
        td_str piece = td_str_cut(&body, '&'), value = piece, name = td_str_cut(&value, '=');
        if (piece.len == 0) continue;
        if (name.len == piece.len || name.len == 0 || name.ptr[0] == '[') return false;
        for (size_t i = 0; i < name.len; i++) {
            unsigned char c = (unsigned char)name.ptr[i];
            if (c == 0 || c >= 0x80 || !(isalnum(c) || strchr("_-.%+~*[]", c))) return false;
        }
    }
    return true;
}

static void keep(splitter *s, td_input field) {
    td_input *fields = (td_input *)(void *)s->fields.ptr;
    for (size_t i = 0; i < s->fields.len / sizeof field; i++) {
        if (!td_str_eq(fields[i].name, field.name)) continue;
        if (!s->warned)
            td_log(TD_WARN, "A form has the field '%.*s' twice; the last is used",
                   (int)TD_MIN(field.name.len, (size_t)100), field.name.ptr);
        s->warned = true;
        fields[i] = field;
        return;
    }
    td_buf_add(&s->fields, &field, sizeof field);
}

static td_str unescape(td_arena *arena, td_str escaped) {
    char *text = (char *)td_arena_copy(arena, escaped).ptr;
    /* Raw NULs may occur, and the library's decoder stops at one. */
    size_t len = 0;
    for (size_t at = 0; at <= escaped.len; at++) {
        size_t run = strlen(text + at);
        for (size_t i = at; i < at + run; i++)
            if (text[i] == '+') text[i] = ' ';
        size_t decoded = MHD_http_unescape(text + at) + 1;
        memmove(text + len, text + at, decoded);
        len += decoded;
        at += run;
    }
    return (td_str){text, len - 1};
}

/* Not by the library's parser, which gives up on a value with a second '=', as base64 has. */
static void split_urlencoded(splitter *s, td_str body) {
    while (body.len && s->seen <= TD_FORM_MAX_FIELDS) {
        td_str piece = td_str_cut(&body, '&'), value = piece, name = td_str_cut(&value, '=');
        if (name.len == piece.len) continue;
        s->seen++;
        keep(s, (td_input){unescape(s->arena, name), TD_STR(""), unescape(s->arena, value)});
    }
}

static void keep_part(splitter *s, const td_part *part) {
    s->seen++;
    /* As in TorchServe, only a file has a type. */
    td_str type = part->content_type.len ? part->content_type : TD_STR("application/octet-stream");
    keep(s, (td_input){part->name, td_media_type(s->arena, part->is_file ? type : TD_STR("")),
                       part->content});
}

static bool split_multipart(splitter *s, td_str content_type, td_str body) {
    td_multipart reader;
    td_multipart_init(&reader, content_type, body);
    for (td_part part; s->seen <= TD_FORM_MAX_FIELDS && td_multipart_next(&reader, &part);)
        keep_part(s, &part);
    return reader.complete;
}

bool td_form_read(td_arena *arena, td_str content_type, td_str body, td_input **fields,
                  uint32_t *count, td_error *err) {
    splitter s = {.arena = arena};
    bool ok = true;
    if (td_str_starts_i(content_type, "multipart/")) {
        ok = split_multipart(&s, content_type, body);
    } else {
        split_urlencoded(&s, body);
    }
    *count = (uint32_t)(s.fields.len / sizeof **fields);
    *fields = (td_input *)(void *)td_arena_copy(s.arena, td_buf_str(&s.fields)).ptr;
    td_buf_fini(&s.fields);
    if (s.seen > TD_FORM_MAX_FIELDS)
        return td_fail(err, TD_INVALID, "The form has over the limit of %d fields",
                       TD_FORM_MAX_FIELDS);
    return ok || td_fail(err, TD_INVALID,
                         "The multipart body is malformed or cut short, or its boundary is not the "
                         "one in Content-Type. Let the client library set that header");
}
