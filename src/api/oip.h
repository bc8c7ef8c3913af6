/* The Open Inference Protocol's routes, but for its probes. Private to this folder. */
#pragma once

#include "api/routes.h"

/* oip_infer.c */
void td_route_infer(td_exchange *x);
void td_route_v2_explain(td_exchange *x);
/* oip_metadata.c */
void td_route_server_metadata(td_exchange *x);
void td_route_model_metadata(td_exchange *x);
