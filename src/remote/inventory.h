/* What a server serves. TorchServe itself can be asked too. */
#pragma once

#include "remote/session.h"

/* Adds to `versions` the description of each version of the model `name`, or of every model if that
 * is NULL, with `defaultVersion`. */
bool td_inventory_fetch(td_session *s, const char *name, json_t *versions, td_error *err);
