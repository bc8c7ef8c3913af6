/* Many small allocations with one lifetime. All zeros is an empty arena. */
#pragma once

#include "base/mem.h"
#include "base/str.h"

typedef struct td_arena_block td_arena_block;

typedef struct {
    td_arena_block *blocks;
    char *next;
    size_t room;
} td_arena;

/* Not zeroed; aligned for any type. */
TD_ALLOCATES void *td_arena_alloc(td_arena *a, size_t bytes);
/* The copy has a NUL after it. */
td_str td_arena_copy(td_arena *a, td_str s);
/* Frees everything and leaves the arena empty and usable. */
void td_arena_fini(td_arena *a);
