/* Copies what a child prints to our own outputs, so that a progress bar can make way for it. With
 * no bars it does nothing, and the child keeps our outputs. */
#pragma once

#include <stdbool.h>

typedef struct {
    int pipes[2][2]; /* for standard output and error; -1 where closed */
    bool in_mid_line;
} td_relay;

void td_relay_init(td_relay *r);
/* After the fork, one in each process. */
void td_relay_enter_child(const td_relay *r);
void td_relay_enter_parent(td_relay *r);
/* Waits for as long as a bar may stand still, copies what has come, and draws. */
void td_relay_pump(td_relay *r);
/* Copies what is left. */
void td_relay_fini(td_relay *r);
