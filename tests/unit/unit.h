/* What every unit test includes. */
#pragma once

/* cmocka.h needs these first. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define assert_contains(text, part)                                                   \
    do {                                                                              \
        if (!strstr(text, part)) fail_msg("\"%s\" does not hold \"%s\"", text, part); \
    } while (0)

#define assert_str(view, expected)                                   \
    do {                                                             \
        assert_int_equal((view).len, strlen(expected));              \
        assert_memory_equal((view).ptr, expected, strlen(expected)); \
    } while (0)
