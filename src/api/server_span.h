/* An exchange's span, by OpenTelemetry's conventions for HTTP and gRPC. Private to this folder.
 * The span reaches models as the traceparent among the exchange's headers, so a route that passes
 * those on need know nothing of tracing. */
#pragma once

#include "api/exchange.h"

/* With tracing on. Rewrites the headers, and sets `x->span` if the exchange is sampled. */
void td_server_span_begin(td_exchange *x, td_tracer *tracer);
/* With `x->span` set, which it clears. */
void td_server_span_end(td_exchange *x, unsigned status, unsigned own_status);
/* For a route outside inference that asks a model: gives the exchange its span after all, and
 * returns `headers`, a block of pairs, with the span's added. */
td_str td_server_span_claim(td_exchange *x, td_str headers);
