/* Bodies in gzip or deflate, by the headers Content-Encoding and Accept-Encoding. Private to this
 * folder. */
#pragma once

#include "api/exchange.h"

/* True if the body is not compressed. Otherwise the exchange is taken: it is answered with an
 * error, or its route runs again later, with the plain body and headers that fit it. */
bool td_exchange_require_plain_body(td_exchange *x);

/* Is given the answer, compressed or not. */
typedef void td_reply_sender(td_exchange *x, const td_reply *reply);

/* For a whole answer: calls `send` at once, or later unless the client leaves. It takes over the
 * exchange's `state` and `on_left`, which the route needs no more. */
void td_exchange_compress(td_exchange *x, const td_reply *reply, td_reply_sender *send);
