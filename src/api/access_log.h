/* What the log says of a call that has ended. Private to this folder. */
#pragma once

#include "api/exchange.h"

void td_access_log(td_exchange *x, unsigned status);
/* Ties the caller's x-request-id, if there is one, to ours, by which the failure's cause is logged.
 * It needs no access log. */
void td_access_log_failure(td_exchange *x, unsigned status);
