/* What joins the server to one worker's process: its output, its socket and its gate. */
#pragma once

#include "base/error.h"
#include "wire/shelf.h"

/* In the order of the worker's descriptors from 1. */
enum { TD_END_OUT, TD_END_ERR, TD_END_SOCKET, TD_END_GATE, TD_END_COUNT };

typedef struct {
    int ours[TD_END_GATE], theirs[TD_END_COUNT]; /* -1 once taken */
    td_gate *gate;                               /* NULL once taken */
} td_ends;

/* Leaves nothing open on failure. */
bool td_ends_open(td_ends *ends, td_error *err);
/* Closes whatever has not been taken. */
void td_ends_close(td_ends *ends);
/* Accepts NULL. */
void td_gate_unmap(td_gate *gate);
