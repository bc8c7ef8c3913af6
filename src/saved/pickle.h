/* Reads a pickle as a tree, in which a call is only a node: nothing is imported or run. It knows
 * the instructions that one tensor needs, in protocols 2 to 5, and refuses the rest. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

enum { TD_PICKLE_MAX_BYTES = 4096 };

typedef enum {
    TD_PICKLE_MARK,
    TD_PICKLE_NONE,
    TD_PICKLE_INT, /* booleans too */
    TD_PICKLE_TEXT,
    TD_PICKLE_NAME, /* `text` in `module` */
    TD_PICKLE_TUPLE,
    TD_PICKLE_CALL,       /* two items: what to call, and its arguments */
    TD_PICKLE_PERSISTENT, /* one item: the id */
} td_pickle_kind;

/* Nodes may be shared, but form no cycle. */
typedef struct td_pickle td_pickle;
struct td_pickle {
    td_pickle_kind kind;
    int64_t number;
    td_str module, text;
    size_t count;
    const td_pickle *items;
};

/* The tree lives in the arena, and points into `bytes`. False if it is anything but such a pickle.
 */
bool td_pickle_read(td_str bytes, td_arena *arena, td_pickle *root);
