/* The routes of platforms. Private to this folder. */
#pragma once

#include "api/routes.h"

/* A route whose path is a setting's value. */
typedef struct {
    td_setting path;
    td_route route;
} td_chosen_route;

enum { TD_CHOSEN_ROUTE_COUNT = 2 };
extern const td_chosen_route td_chosen_routes[TD_CHOSEN_ROUTE_COUNT];

/* The one that fits the exchange, or NULL. */
const td_route *td_chosen_route_find(const td_exchange *x);

void td_route_alive(td_exchange *x);
void td_route_execution_parameters(td_exchange *x);
/* invocations.c: as `td_route_predict`, with the model that /invocations would take. */
void td_route_predict_unnamed(td_exchange *x);
