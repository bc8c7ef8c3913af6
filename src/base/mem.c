#include "base/mem.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *checked(void *memory) {
    if (memory) return memory;
    fputs("torchd: out of memory\n", stderr);
    abort();
}

void *td_malloc(size_t bytes) {
    return checked(malloc(bytes ? bytes : 1));
}

void *td_calloc(size_t count, size_t bytes) {
    return checked(calloc(count ? count : 1, bytes ? bytes : 1));
}

void *td_realloc(void *old, size_t bytes) {
    return checked(realloc(old, bytes ? bytes : 1));
}

char *td_strdup(const char *text) {
    return checked(strdup(text));
}

char *td_format(const char *format, ...) {
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return checked(length < 0 ? NULL : text);
}

void td_strings_free(char **strings) {
    for (char **at = strings; at && *at; at++) free(*at);
    free(strings);
}
