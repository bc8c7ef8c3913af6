/* The server's side of a worker's shelf. */
#include "model/shelving.h"

#include <sys/mman.h>

/* Its pages go back after this long without use, or each idle worker would keep the most that it
 * ever needed. */
#define KEEP_US TD_SECOND

static void give_back(void *worker) {
    td_worker *w = worker;
    if (!w->gate) return;
    if (w->shelf_was_used || w->lane.batch_count) {
        w->shelf_was_used = false;
        td_timer_set(w->shelf_timer, td_now_us() + KEEP_US);
    } else {
        madvise(td_shelf_of(w->gate), TD_SHELF_BYTES, MADV_REMOVE);
    }
}

static void note_use(td_worker *w) {
    if (!w->shelf_timer) w->shelf_timer = td_timer_new(w->model->host->loop, give_back, w);
    w->shelf_was_used = true;
    td_timer_advance(w->shelf_timer, td_now_us() + KEEP_US);
}

td_shelf_room td_shelving_room(const td_worker *w, const td_batch *batch) {
    const td_model *m = w->model;
    /* Only in turn is the one other batch sure to have the other half. */
    bool in_turn = m->sched.policy.lanes == TD_LANES_IN_TURN;
    bool reads_shelf = m->package.native || (in_turn && !m->modes.ranks);
    if (!reads_shelf || w->lane.batch_count > (in_turn ? 2 : 1)) return (td_shelf_room){0};
    size_t at = batch->id % 2 * TD_SHELF_HALF_BYTES;
    return (td_shelf_room){at, at + TD_SHELF_HALF_BYTES};
}

void td_shelving_put_input(td_worker *w, const td_input *input, td_shelf_room *room) {
    size_t bytes = input->value.len;
    if (bytes < TD_SHELF_MIN_VALUE_BYTES || room->at + bytes > room->end) {
        td_wire_put_input(&w->channel.out, input);
        return;
    }
    note_use(w);
    memcpy(td_shelf_of(w->gate) + room->at, input->value.ptr, bytes);
    td_wire_put_shelved_input(&w->channel.out, input, (uint32_t)room->at);
    room->at += (bytes + TD_SHELF_ALIGNMENT - 1) / TD_SHELF_ALIGNMENT * TD_SHELF_ALIGNMENT;
}

bool td_shelving_take_result(td_worker *w, td_str *in, td_wire_result *result) {
    if (!td_wire_take_result(in, result)) return false;
    uint32_t as_sent = result->outcome;
    bool ok = td_wire_unshelve_result(result, (td_str){td_shelf_of(w->gate), TD_SHELF_BYTES});
    if (result->outcome != as_sent) note_use(w);
    return ok;
}
