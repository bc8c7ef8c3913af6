#include "doctor/doctor.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"

void td_doctor_line(const char *name, const char *format, ...) {
    va_list args;
    va_start(args, format);
    printf("  %-13s ", name);
    vprintf(format, args);
    va_end(args);
    putchar('\n');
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
