#include "model/turns.h"

static td_turn *next_in_line(td_turns *turns) {
    TD_EACH(td_turn, turn, &turns->waiting, link) {
        if (turn->is_urgent(turn->data)) return turn;
    }
    return TD_CONTAINER(turns->waiting.next, td_turn, link);
}

static void on_overdue(void *data) {
    td_turn *turn = data;
    td_turn_end(turn);
    turn->overdue(turn->data);
}

static void grant(void *data) {
    td_turns *turns = data;
    while (turns->taken < turns->limit && !td_list_empty(&turns->waiting)) {
        td_turn *turn = next_in_line(turns);
        td_list_remove(&turn->link);
        turns->taken++;
        turn->patience = td_timer_new(turns->loop, on_overdue, turn);
        td_timer_set(turn->patience, td_now_us() + turns->patience_us);
        turn->granted(turn->data);
    }
}

void td_turns_init(td_turns *turns, td_loop *loop, unsigned limit, uint64_t patience_us) {
    *turns = (td_turns){.loop = loop,
                        .limit = limit,
                        .patience_us = patience_us,
                        .grant = {.run = grant, .data = turns}};
    td_list_init(&turns->waiting);
}

void td_turn_request(td_turns *turns, td_turn *turn) {
    turn->turns = turns;
    td_list_append(&turns->waiting, &turn->link);
    td_task_post(turns->loop, &turns->grant);
}

void td_turn_end(td_turn *turn) {
    td_list_remove(&turn->link);
    if (!turn->patience) return;
    td_timer_free(turn->patience);
    turn->patience = NULL;
    turn->turns->taken--;
    td_task_post(turn->turns->loop, &turn->turns->grant);
}
