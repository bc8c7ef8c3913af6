/* A registration's parameters. Private to this folder. */
#pragma once

#include "api/exchange.h"

/* A new object of strings: from a JSON body if there is one, and else from the query. */
json_t *td_registration_params(td_exchange *x, td_error *err);
