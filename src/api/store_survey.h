/* Lists the model store on a thread, since it may be a slow volume. Private to this folder. */
#pragma once

#include "api/exchange.h"

/* `store` is an object: the name of each entry's model, by the entry's own. */
typedef void td_store_reader(td_exchange *x, json_t *store);

/* Later calls `then`, or answers with an error, unless the client leaves. Never from a survey that
 * is under way, which may miss a file that the caller has just put there. */
void td_exchange_read_store(td_exchange *x, td_store_reader *then);
