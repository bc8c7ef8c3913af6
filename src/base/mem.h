/* Allocation. Sizes that come from outside are checked against a limit first, so running out of
 * memory is not a case that callers handle: these abort. */
#pragma once

#include <stddef.h>

#define TD_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TD_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TD_MAX(a, b) ((a) > (b) ? (a) : (b))
#define TD_CONTAINER(ptr, type, member) ((type *)(void *)((char *)(ptr)-offsetof(type, member)))
#define TD_PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))
#define TD_ALLOCATES __attribute__((returns_nonnull, warn_unused_result))

TD_ALLOCATES void *td_malloc(size_t bytes);
TD_ALLOCATES void *td_calloc(size_t count, size_t bytes);
TD_ALLOCATES void *td_realloc(void *old, size_t bytes);
TD_ALLOCATES char *td_strdup(const char *text);
/* A new string, which the caller frees. */
TD_ALLOCATES char *td_format(const char *format, ...) TD_PRINTF(1, 2);

/* Frees an array that ends in NULL, and its strings. Accepts NULL. */
void td_strings_free(char **strings);
