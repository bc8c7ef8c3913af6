#include "language/text.h"

static bool continues(char byte) {
    return (byte & 0xC0) == 0x80;
}

/* Of the character that starts with this byte. */
static size_t length_from(char first) {
    unsigned char byte = (unsigned char)first;
    return byte >= 0xF8 ? 1 : byte >= 0xF0 ? 4 : byte >= 0xE0 ? 3 : byte >= 0xC0 ? 2 : 1;
}

static size_t unfinished_character(td_str text) {
    for (size_t have = 1; have <= 3 && have <= text.len; have++) {
        char byte = text.ptr[text.len - have];
        if (!continues(byte)) return length_from(byte) > have ? have : 0;
    }
    return 0;
}

static size_t unfinished_stop(td_str text, td_str stop) {
    size_t len = TD_MIN(text.len, stop.len - 1);
    while (len && memcmp(text.ptr + text.len - len, stop.ptr, len) != 0) len--;
    return len;
}

/* A character that the model left unfinished becomes one U+FFFD, as in other decoders. */
static void release(td_text_stream *t, size_t bytes) {
    for (size_t at = 0, len; at < bytes; at += len) {
        td_str rest = {t->held.ptr + at, bytes - at};
        len = td_str_utf8_char(rest);
        td_buf_add_str(&t->ready, len ? (td_str){rest.ptr, len} : TD_STR("\uFFFD"));
        if (len) continue;
        size_t most = TD_MIN(length_from(*rest.ptr), rest.len);
        for (len = 1; len < most && continues(rest.ptr[len]);) len++;
    }
    td_buf_consume(&t->held, bytes);
}

bool td_text_stream_add(td_text_stream *t, td_str bytes) {
    td_buf_add_str(&t->held, bytes);
    td_str text = td_buf_str(&t->held);
    size_t stop_at = text.len, unsure = unfinished_character(text);
    for (size_t i = 0; i < t->stop_count; i++) {
        const char *found = memmem(text.ptr, text.len, t->stops[i].ptr, t->stops[i].len);
        if (found) stop_at = TD_MIN(stop_at, (size_t)(found - text.ptr));
        size_t begun = unfinished_stop(text, t->stops[i]);
        unsure = TD_MAX(unsure, begun);
    }
    bool stopped = stop_at < text.len;
    if (stopped) t->held.len = stop_at;
    release(t, stopped ? stop_at : text.len - unsure);
    return !stopped;
}

void td_text_stream_end(td_text_stream *t) {
    release(t, t->held.len);
}

void td_text_stream_fini(td_text_stream *t) {
    td_buf_fini(&t->held);
    td_buf_fini(&t->ready);
}
