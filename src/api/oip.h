/* The Open Inference Protocol's routes, but for its probes. Private to this folder. */
#pragma once

#include "api/routes.h"
#include "base/protocol.h"

/* oip_infer.c */
void td_route_infer(td_exchange *x);
void td_route_v2_explain(td_exchange *x);
/* oip_metadata.c */
void td_route_server_metadata(td_exchange *x);
void td_route_model_metadata(td_exchange *x);
void td_route_no_extension(td_exchange *x);
/* As `td_exchange_model`, for one whose worker has told what it takes and gives. */
const td_model *td_oip_described_model(td_exchange *x);
/* oip_config.c */
void td_route_model_config(td_exchange *x);
/* oip_statistics.c */
void td_route_statistics(td_exchange *x);
/* oip_repository.c */
void td_route_repository_index(td_exchange *x);
void td_route_repository_load(td_exchange *x);
void td_route_repository_unload(td_exchange *x);
