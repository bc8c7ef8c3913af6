/* Large values on their way to and from a worker. Private to this folder. */
#pragma once

#include "model/worker.h"

/* The part of a worker's shelf that a batch may still fill. */
typedef struct {
    size_t at, end;
} td_shelf_room;

/* For a batch that is in the worker's lane already. */
td_shelf_room td_shelving_room(const td_worker *w, const td_batch *batch);
/* Adds it to the frame that is being written, with its value on the shelf if that pays. */
void td_shelving_put_input(td_worker *w, const td_input *input, td_shelf_room *room);
/* As td_wire_take_result. The body lasts until its batch is finished. */
bool td_shelving_take_result(td_worker *w, td_str *in, td_wire_result *result);
