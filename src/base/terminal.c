#include "base/terminal.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { USUAL_COLUMNS = 80 };

bool td_terminal_is_capable(int fd) {
    return isatty(fd) && !td_str_is(td_str_of(getenv("TERM")), "dumb");
}

bool td_terminal_has_color(int fd) {
    return td_terminal_is_capable(fd) && !td_str_of(getenv("NO_COLOR")).len;
}

unsigned td_terminal_columns(int fd) {
    struct winsize size = {0};
    return ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : USUAL_COLUMNS;
}

const char *td_style_code(bool color, td_style style) {
    static const char *const codes[] = {
        [TD_PLAIN] = "\033[0m", [TD_BOLD] = "\033[1m",    [TD_DIM] = "\033[2m",
        [TD_RED] = "\033[31m",  [TD_YELLOW] = "\033[33m", [TD_GREEN] = "\033[32m",
    };
    return color ? codes[style] : "";
}

void td_terminal_add_text(td_buf *out, td_str text) {
    while (text.len) {
        size_t bytes = td_str_utf8_char(text);
        unsigned char c = (unsigned char)text.ptr[0];
        bool is_c1 = c == 0xc2 && bytes == 2 && (unsigned char)text.ptr[1] < 0xa0;
        if (!bytes || is_c1 || c == 0x7f || (c < ' ' && c != '\t' && c != '\n')) {
            bytes = 1;
            td_buf_printf(out, "\\x%02x", c);
        } else {
            td_buf_add(out, text.ptr, bytes);
        }
        text = (td_str){text.ptr + bytes, text.len - bytes};
    }
}

td_str td_terminal_fit(td_str text, size_t *columns) {
    size_t at = 0, filled = 0;
    while (at < text.len) {
        size_t bytes = td_str_utf8_char((td_str){text.ptr + at, text.len - at});
        size_t width = bytes < 3 ? 1 : 2;
        if (filled + width > *columns) break;
        filled += width;
        at += TD_MAX(bytes, 1U);
    }
    *columns = filled;
    return (td_str){text.ptr, at};
}
