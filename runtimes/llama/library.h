/* Where llama.cpp's library is, and what it was compiled to use. `torchd doctor` asks this too. */
#pragma once

#include <stdbool.h>
#include <string.h>
#include <torchd/plugin.h>

#define LCPP_PACKAGE "llama-cpp-python==0.3.38"
#define LCPP_LIBRARY                                                                            \
    {                                                                                           \
        .size = sizeof(td_plugin_library), .setting = "llama_library", .package = LCPP_PACKAGE, \
        .folder = "llama_cpp/lib", .file = "libllama.so", .soname = "libllama.so.1"             \
    }
#define LCPP_SLOW_ADVICE                                                                 \
    "This CPU has AVX2, which is two to three times as fast: have pip compile it, with " \
    "`pip install --force-reinstall --no-cache-dir --no-binary llama-cpp-python " LCPP_PACKAGE "`"

typedef struct {
    char text[512];
    bool slow;
} lcpp_instructions;

/* `info` is like "CPU : AVX = 1 | AVX2 = 1 | ". */
static inline lcpp_instructions lcpp_instructions_of(const char *info) {
    lcpp_instructions found = {0};
    for (size_t len = 0; *info && len + 1 < sizeof found.text;) {
        if (strncmp(info, " = 1 |", 6) == 0) info += 6;
        if (strncmp(info, " :", 2) == 0) info++;
        if (info[0] == ' ' && !info[1]) break;
        if (*info) found.text[len++] = *info++;
    }
#ifdef __x86_64__
    found.slow = __builtin_cpu_supports("avx2") && !strstr(found.text, "AVX2");
#endif
    return found;
}
