#include "doctor/doctor.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/terminal.h"

/* A line that starts with one of these gives a verdict. */
static const struct {
    const char *word;
    td_style style;
} verdicts[] = {
    {"ready", TD_GREEN},     {"missing", TD_YELLOW}, {"doubtful", TD_YELLOW},
    {"left out", TD_YELLOW}, {"unusable", TD_RED},
};

void td_doctor_line(const char *name, const char *format, ...) {
    td_buf text = {0}, shown = {0};
    va_list args;
    va_start(args, format);
    td_buf_vprintf(&text, format, args);
    va_end(args);
    td_str rest = td_buf_str(&text);
    for (size_t i = 0; td_terminal_has_color(STDOUT_FILENO) && i < TD_COUNT(verdicts); i++) {
        size_t len = strlen(verdicts[i].word);
        if (!td_str_starts_i(rest, verdicts[i].word)) continue;
        td_buf_printf(&shown, "%s%.*s%s", td_style_code(true, verdicts[i].style), (int)len,
                      rest.ptr, td_style_code(true, TD_PLAIN));
        rest = (td_str){rest.ptr + len, rest.len - len};
    }
    td_terminal_add_text(&shown, rest);
    printf("  %-13s %s\n", name, td_buf_cstr(&shown));
    td_buf_fini(&text);
    td_buf_fini(&shown);
    fflush(stdout); /* the next library may crash as it loads */
}

bool td_doctor_ask(const char *program, const char *first, const char *second, td_buf *output) {
    char *argv[] = {"/usr/bin/env", (char *)program, (char *)first, (char *)second, NULL};
    td_error ignored;
    output->len = 0;
    bool ok = td_child_output(argv + (program[0] == '/'), 30 * TD_SECOND, output, &ignored);
    while (output->len && output->ptr[output->len - 1] == '\n') output->len--;
    return ok && output->len;
}
