#include "io/tap.h"

#include <stdio.h>
#include <unistd.h>

/* A longer line is logged in pieces. The last reads cover a full pipe several times. */
enum { MAX_LINE_BYTES = 16 * 1024, READ_BYTES = 16 * 1024, MAX_LAST_READS = 16 };

/* A line may start with its syslog priority, as under systemd: "<3>" is an error. */
static td_level take_level(td_str *line, td_level otherwise) {
    static const td_level levels[] = {TD_ERROR, TD_ERROR, TD_ERROR, TD_ERROR,
                                      TD_WARN,  TD_INFO,  TD_INFO,  TD_DEBUG};
    const char *text = line->ptr;
    if (line->len < 3 || text[0] != '<' || text[1] < '0' || text[1] > '7' || text[2] != '>')
        return otherwise;
    *line = (td_str){text + 3, line->len - 3};
    return levels[text[1] - '0'];
}

static void log_line(td_tap *tap) {
    td_str text = td_buf_str(&tap->line);
    td_level level = take_level(&text, tap->level);
    if (td_str_trim(text).len) {
        bool taken = tap->filter && tap->filter(tap->filter_data, text);
        if (!taken && td_log_wants(level))
            td_log_put(&(td_log_entry){.logger = TD_LOGGER_MODEL,
                                       .level = level,
                                       .source = td_str_of(tap->label),
                                       .from_stderr = tap->level > TD_INFO,
                                       .text = text});
        snprintf(tap->last_line, sizeof tap->last_line, "%.*s", TD_STR_ARG(td_str_trim(text)));
    }
    tap->line.len = 0;
}

static ssize_t read_lines(td_tap *tap) {
    char bytes[READ_BYTES];
    ssize_t n = read(tap->fd, bytes, sizeof bytes);
    for (ssize_t i = 0; i < n; i++) {
        /* Progress bars end their lines with CR alone. */
        bool ends = bytes[i] == '\n' || bytes[i] == '\r';
        size_t slack = (bytes[i] & 0xC0) == 0x80 ? 3 : 0; /* to finish a UTF-8 character */
        if (ends || tap->line.len >= MAX_LINE_BYTES + slack) log_line(tap);
        if (!ends && bytes[i]) td_buf_add_char(&tap->line, bytes[i]);
    }
    return n;
}

static void on_ready(void *data, bool readable, bool writable) {
    (void)readable, (void)writable;
    ssize_t n = read_lines(data);
    if (td_read_has_ended(n)) td_tap_close(data);
}

void td_tap_open(td_tap *tap, td_loop *loop, int fd, td_level level, const char *label) {
    *tap = (td_tap){.fd = fd, .level = level, .label = label};
    tap->watch = td_watch_new(loop, fd, on_ready, tap);
}

void td_tap_filter_by(td_tap *tap, td_tap_filter *filter, void *data) {
    tap->filter = filter;
    tap->filter_data = data;
}

void td_tap_close(td_tap *tap) {
    if (!tap->watch) return;
    for (int i = 0; i < MAX_LAST_READS && read_lines(tap) > 0; i++) continue;
    log_line(tap);
    td_watch_free(tap->watch);
    tap->watch = NULL;
    close(tap->fd);
    td_buf_fini(&tap->line);
}
