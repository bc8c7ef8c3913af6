#include "trial/report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/json.h"
#include "base/log.h"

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
    return !r->out || fclose(r->out) == 0;
}

static void print_lines(td_report *r, const char *first, const char *others, td_str text) {
    for (const char *margin = first; text.len || margin == first; margin = others) {
        fputs(margin, r->out);
        for (td_str line = td_str_cut(&text, '\n'); line.len;) {
            size_t bytes = td_str_utf8_char(line);
            unsigned char c = (unsigned char)line.ptr[0];
            bool is_c1 = c == 0xc2 && bytes == 2 && (unsigned char)line.ptr[1] < 0xa0;
            if (!bytes || is_c1 || c == 0x7f || (c < ' ' && c != '\t')) {
                bytes = 1;
                fprintf(r->out, "\\x%02x", c);
            } else {
                fwrite(line.ptr, 1, bytes, r->out);
            }
            line = (td_str){line.ptr + bytes, line.len - bytes};
        }
        fputc('\n', r->out);
        if (!text.len) break;
    }
    fflush(r->out);
}

#define PRINT(margin)                                      \
    do {                                                   \
        td_buf text = {0};                                 \
        va_list args;                                      \
        va_start(args, format);                            \
        td_buf_vprintf(&text, format, args);               \
        va_end(args);                                      \
        print_lines(r, margin, "    ", td_buf_str(&text)); \
        td_buf_fini(&text);                                \
    } while (0)

void td_report_heading(td_report *r, const char *format, ...) {
    PRINT("");
}

void td_report_line(td_report *r, const char *format, ...) {
    PRINT("  ");
}

void td_report_difference(td_report *r, const char *format, ...) {
    r->differences++;
    PRINT("  differs: ");
}

void td_report_failure(td_report *r, const char *format, ...) {
    r->failures++;
    PRINT("  FAILED: ");
}

void td_report_body(td_report *r, td_str body, size_t most_bytes) {
    if (!td_str_is_utf8(body) || memchr(body.ptr, '\0', body.len)) {
        td_report_line(r, "  (%zu bytes that are not text)", body.len);
        return;
    }
    size_t bytes = TD_MIN(body.len, most_bytes);
    while (bytes < body.len && (body.ptr[bytes] & 0xc0) == 0x80) bytes--;
    print_lines(r, "    ", "    ", (td_str){body.ptr, bytes});
    if (bytes < body.len) td_report_line(r, "  (and %zu more bytes)", body.len - bytes);
}

static void report_entry(td_report *r, const json_t *entry, td_log_share share) {
    td_str level = td_str_of(td_json_get_text(entry, "level"));
    td_str message = td_str_of(td_json_get_text(entry, "message"));
    bool from_child = json_object_get(entry, "source") != NULL;
    if (!from_child && td_str_is_i(level, "warn") && share >= TD_SHOW_WARNINGS) {
        r->differences++;
        print_lines(r, "  warning: ", "    ", message);
    } else if ((from_child || td_str_is_i(level, "error")) && share >= TD_SHOW_MODEL) {
        print_lines(r, "  | ", "  | ", message);
    }
}

void td_report_log(td_report *r, td_log_share share) {
    td_log_flush();
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t bytes; (bytes = getline(&line, &capacity, r->journal)) > 0;) {
        if (line[bytes - 1] != '\n') { /* its writer is not done */
            fseek(r->journal, -bytes, SEEK_CUR);
            break;
        }
        json_t *entry = json_loadb(line, (size_t)bytes, JSON_ALLOW_NUL, NULL);
        report_entry(r, entry, share);
        json_decref(entry);
    }
    clearerr(r->journal);
    free(line);
}
