/* What the fuzz targets share. A target is a file in targets/ that lists some parsers; an input's
 * first byte chooses one, and the rest is for it. The same file is linked with libFuzzer, or with
 * replay.c, which needs no clang. */
#pragma once

#include <stdlib.h>
#include <torchd/plugin.h>

#include "base/arena.h"
#include "base/buf.h"
#include "base/error.h"

typedef struct {
    char letter;
    /* Whether the parser took the input. If it did not, it may leave its reason in `err`. */
    bool (*run)(td_str in, td_error *err);
} fuzz_parser;

/* The target's own, ended by zeros. */
extern const fuzz_parser fuzz_parsers[];

/* Whether some parser took it. Aborts on a broken property, or if it takes too much CPU time. */
bool fuzz_run(td_str input);

_Noreturn void fuzz_fail(const char *file, int line, const char *property);
#define CHECK(property) ((property) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #property))

/* Emptied after each input. */
extern td_arena fuzz_arena;

/* Each takes from the front of `in`, and gives zero or less where that has run out. */
unsigned fuzz_byte(td_str *in);
td_str fuzz_take(td_str *in, size_t bytes);
/* Up to a form feed. A copy with nothing after it, so that ASan sees a read past its end. */
td_str fuzz_part(td_str *in);
/* The same with a NUL after it. */
const char *fuzz_text(td_str *in);
/* A copy with `spare_bytes` after it that are no NULs. */
td_str fuzz_copy(td_str bytes, size_t spare_bytes);

bool fuzz_is_inside(td_str view, td_str whole);
/* Reads every byte, for ASan to judge. */
void fuzz_touch(td_str view);

/* A path in this process's own temporary folder, valid for this input. */
const char *fuzz_path(const char *name);
/* Writes that file, and the folders that lead to it, and returns its path. */
const char *fuzz_file(const char *name, td_str content);

/* For a plug-in's code, which can fail, into `err`, and allocate. */
td_plugin_host *fuzz_host(td_error *err);
