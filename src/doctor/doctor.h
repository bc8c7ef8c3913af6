/* The sections of torchd doctor's report. Each prints to standard output. */
#pragma once

#include "model/host.h"

/* `python` is the workers' interpreter, or NULL. */
void td_doctor_runtimes(const td_host *host, const char *python);
void td_doctor_python(const char *python);
void td_doctor_machine(const td_host *host);

/* One line of a section. With an empty `name` it goes on from the line before. */
void td_doctor_line(const char *name, const char *format, ...) TD_PRINTF(2, 3);
/* Runs a program of PATH, and gives its trimmed output in `output`. */
bool td_doctor_ask(const char *program, const char *first, const char *second, td_buf *output);
