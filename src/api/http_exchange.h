/* An exchange that came by HTTP. Private to this folder. */
#pragma once

#include "api/exchange.h"

typedef struct {
    td_exchange exchange;
    td_http_call *call;
    unsigned stream_status; /* 0 until a stream's head is sent */
    bool sends_events;      /* those of the OpenAI API */
} td_http_exchange;

/* http_front.c: its listeners take a `td_port` as their data. */
td_http *td_http_front_new(td_api *api);
/* http_outlet.c */
extern const td_outlet td_http_outlet;
