/* Bounds how many models load at once. A turn that outlasts the patience goes on, but no longer
 * counts, so that stuck loads cannot hold up the rest. Loop thread only. */
#pragma once

#include "io/loop.h"

typedef struct {
    td_loop *loop;
    unsigned limit, taken;
    uint64_t patience_us;
    td_link waiting;
    td_task grant;
} td_turns;

typedef struct {
    /* Set by the owner; the rest starts as zeros. */
    td_callback *granted, *overdue;
    bool (*is_urgent)(const void *data); /* such a one goes first */
    void *data;

    td_link link;
    td_turns *turns;
    td_timer *patience; /* while it counts */
} td_turn;

void td_turns_init(td_turns *turns, td_loop *loop, unsigned limit, uint64_t patience_us);
/* `granted` is called later. */
void td_turn_request(td_turns *turns, td_turn *turn);
/* Ends it, or the wait for it. Does nothing if there is neither. */
void td_turn_end(td_turn *turn);
