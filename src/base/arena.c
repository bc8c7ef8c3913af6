#include "base/arena.h"

#include <stdalign.h>
#include <stdlib.h>

/* With its header, a block stays within the sizes that glibc's per-thread cache serves. */
enum { BLOCK_BYTES = 992 };

/* ASan sees an overrun only at the end of a block, so under it each allocation gets its own. */
#if defined(__SANITIZE_ADDRESS__)
#define SHARES_BLOCKS false
#elif defined(__has_feature)
#define SHARES_BLOCKS !__has_feature(address_sanitizer)
#else
#define SHARES_BLOCKS true
#endif

struct td_arena_block {
    td_arena_block *next;
    alignas(max_align_t) char bytes[];
};

static char *add_block(td_arena *a, size_t bytes) {
    td_arena_block *block = td_malloc(sizeof *block + bytes);
    block->next = a->blocks;
    a->blocks = block;
    return block->bytes;
}

void *td_arena_alloc(td_arena *a, size_t bytes) {
    if (bytes > SIZE_MAX / 2) abort();
    if (!SHARES_BLOCKS) return add_block(a, bytes);
    bytes = (TD_MAX(bytes, (size_t)1) + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (bytes > a->room) {
        if (bytes > BLOCK_BYTES / 2) return add_block(a, bytes);
        a->next = add_block(a, BLOCK_BYTES);
        a->room = BLOCK_BYTES;
    }
    char *memory = a->next;
    a->next += bytes;
    a->room -= bytes;
    return memory;
}

td_str td_arena_copy(td_arena *a, td_str s) {
    char *copy = td_arena_alloc(a, s.len + 1);
    if (s.len) memcpy(copy, s.ptr, s.len);
    copy[s.len] = '\0';
    return (td_str){copy, s.len};
}

void td_arena_fini(td_arena *a) {
    while (a->blocks) {
        td_arena_block *next = a->blocks->next;
        free(a->blocks);
        a->blocks = next;
    }
    *a = (td_arena){0};
}
