/* What the routes that list things share. Private to this folder. */
#pragma once

#include "api/exchange.h"

/* Answers with the part of an array that `limit` and `next_page_token` ask for. Takes `items`. */
void td_answer_page(td_exchange *x, const char *key, json_t *items);
