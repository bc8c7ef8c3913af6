#include "trial/report.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/bar.h"
#include "base/json.h"
#include "base/log.h"
#include "base/terminal.h"
#include "trial/interrupt.h"

bool td_report_open(td_report *r, const char *folder, td_error *err) {
    char *path = td_format("%s/journal", folder);
    int writer = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    int out = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    *r = (td_report){.out = fdopen(out, "w"), .journal = fopen(path, "re")};
    bool ok = (writer >= 0 && r->out && r->journal && dup2(writer, STDOUT_FILENO) >= 0) ||
              td_fail(err, TD_INTERNAL, "cannot write %s: %s", path, strerror(errno));
    if (writer >= 0) close(writer);
    free(path);
    return ok;
}

bool td_report_close(td_report *r) {
    if (r->journal) fclose(r->journal);
    if (!r->out) return true;
    bool was_written = !ferror(r->out);
    return fclose(r->out) == 0 && was_written;
}

/* `first` is the margin of the first line, and has the style. */
static void print_lines(td_report *r, td_style style, const char *first, const char *others,
                        td_str text) {
    bool color = style != TD_PLAIN && td_terminal_has_color(fileno(r->out));
    td_buf shown = {0};
    td_buf_printf(&shown, "%s%s%s", td_style_code(color, style), first,
                  td_style_code(color, TD_PLAIN));
    do {
        td_terminal_add_text(&shown, td_str_cut(&text, '\n'));
        td_buf_printf(&shown, "\n%s", text.len ? others : "");
    } while (text.len);
    td_bars_erase();
    fwrite(shown.ptr, 1, shown.len, r->out);
    if (fflush(r->out) != 0 && errno == EPIPE) td_interrupt(SIGPIPE);
    td_buf_fini(&shown);
}

#define PRINT(style, margin)                                      \
    do {                                                          \
        td_buf text = {0};                                        \
        va_list args;                                             \
        va_start(args, format);                                   \
        td_buf_vprintf(&text, format, args);                      \
        va_end(args);                                             \
        print_lines(r, style, margin, "    ", td_buf_str(&text)); \
        td_buf_fini(&text);                                       \
    } while (0)

void td_report_heading(td_report *r, const char *format, ...) {
    PRINT(TD_PLAIN, "");
}

void td_report_line(td_report *r, const char *format, ...) {
    PRINT(TD_PLAIN, "  ");
}

void td_report_difference(td_report *r, const char *format, ...) {
    r->differences++;
    PRINT(TD_YELLOW, "  differs: ");
}

void td_report_failure(td_report *r, const char *format, ...) {
    r->failures++;
    if (td_interrupted()) return; /* it fails because of that */
    PRINT(TD_RED, "  FAILED: ");
}

void td_report_body(td_report *r, td_str body, size_t most_bytes) {
    if (!td_str_is_utf8(body) || memchr(body.ptr, '\0', body.len)) {
        td_report_line(r, "  (%zu bytes that are not text)", body.len);
        return;
    }
    size_t bytes = TD_MIN(body.len, most_bytes);
    while (bytes < body.len && (body.ptr[bytes] & 0xc0) == 0x80) bytes--;
    print_lines(r, TD_PLAIN, "    ", "    ", (td_str){body.ptr, bytes});
    if (bytes < body.len) td_report_line(r, "  (and %zu more bytes)", body.len - bytes);
}

/* A server that exits repeats the end of its last error. */
static void report_entry(td_report *r, const json_t *entry, const json_t *before,
                         td_log_share share) {
    td_str level = td_str_of(td_json_get_text(entry, "level"));
    td_str message = td_str_of(td_json_get_text(entry, "message"));
    bool from_child = json_object_get(entry, "source") != NULL;
    if (!from_child && td_str_is_i(level, "error") &&
        td_str_is_i(td_str_of(td_json_get_text(before, "level")), "error") &&
        td_str_ends_i(td_str_of(td_json_get_text(before, "message")), message.ptr))
        return;
    if (!from_child && td_str_is_i(level, "warn") && share >= TD_SHOW_WARNINGS) {
        r->differences++;
        print_lines(r, TD_YELLOW, "  warning: ", "    ", message);
    } else if ((from_child || td_str_is_i(level, "error")) && share >= TD_SHOW_MODEL) {
        print_lines(r, TD_PLAIN, "  | ", "  | ", message);
    }
}

void td_report_log(td_report *r, td_log_share share) {
    td_log_flush();
    char *line = NULL;
    size_t capacity = 0;
    json_t *before = NULL;
    for (ssize_t bytes; (bytes = getline(&line, &capacity, r->journal)) > 0;) {
        if (line[bytes - 1] != '\n') { /* its writer is not done */
            fseek(r->journal, -bytes, SEEK_CUR);
            break;
        }
        json_t *entry = json_loadb(line, (size_t)bytes, JSON_ALLOW_NUL, NULL);
        report_entry(r, entry, before, share);
        json_decref(before);
        before = entry;
    }
    json_decref(before);
    clearerr(r->journal);
    free(line);
}
