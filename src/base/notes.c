#include "base/notes.h"

#include "base/log.h"

enum { MAX_NOTES_BYTES = 4096 };

void td_note(td_buf *notes, const char *format, ...) {
    if (!notes || notes->len > MAX_NOTES_BYTES) return;
    size_t start = notes->len;
    va_list args;
    va_start(args, format);
    td_buf_vprintf(notes, format, args);
    va_end(args);
    for (size_t i = start; i < notes->len; i++)
        if (notes->ptr[i] == '\n') notes->ptr[i] = ' ';
    td_buf_add_char(notes, '\n');
}

void td_notes_log(const td_buf *notes, const char *name) {
    for (td_str lines = td_buf_str(notes); lines.len;) {
        td_str line = td_str_cut(&lines, '\n');
        td_log(TD_WARN, "In %s, %.*s", name, TD_STR_ARG(line));
    }
}
