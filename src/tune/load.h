/* One measurement: a number of clients, each of which asks again as soon as it is answered. */
#pragma once

#include "trial/client.h"

/* Each takes a descriptor, of which a shell often allows 1,024. */
enum { TD_MAX_CLIENTS = 512 };

typedef struct {
    unsigned clients;
    size_t answers;
    double per_second, p50_ms, p99_ms;
    double client_cpu; /* the share of a core that sending the load took */
} td_load_figures;

typedef struct {
    td_call call;
    unsigned clients;
    double seconds;              /* the least that is measured, after a warm-up */
    bool (*goes_on)(void *data); /* asked ten times a second or more */
    void *data;
} td_load_plan;

/* Fails at the first answer that is not a success, and with TD_WITHDRAWN if it is called off. */
bool td_load_measure(const td_load_plan *plan, td_load_figures *figures, td_error *err);
