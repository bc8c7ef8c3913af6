/* Which settings are tried, and which of the results is best. No I/O. */
#pragma once

#include "tune/load.h"
#include "tune/request.h"

/* Each has a letter in the plot. */
#define TD_SETUP_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
enum { TD_MAX_SETUPS = sizeof TD_SETUP_LETTERS - 1 };

typedef struct {
    unsigned workers, threads, batch_size;
    char letter;
} td_setup;

typedef struct {
    td_setup setup;
    td_load_figures figures;
} td_point;

/* Fills up to TD_MAX_SETUPS, the thriftiest first: by workers, then threads, then batch size. */
bool td_tune_plan(const td_tune_request *q, unsigned cpus, td_setup *setups, size_t *count,
                  td_error *err);
/* How many clients to try after the points of one setup so far; 0 if it has shown all it can. */
unsigned td_tune_next_clients(const td_setup *s, const td_point *points, size_t count,
                              double p99_ms);
/* The first that keeps to `p99_ms` and comes within noise of the fastest that does; or NULL. */
const td_point *td_tune_best(const td_point *points, size_t count, double p99_ms);
