/* Bodies that hold several named fields. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "wire/wire.h"

enum { TD_FORM_MAX_FIELDS = 1024 };

/* A Content-Type in lower case and without its parameters. */
td_str td_media_type(td_arena *arena, td_str content_type);
/* Whether every piece of `body` has the shape name=value, with a name that a form could have. */
bool td_form_is_plausible(td_str body);
/* Splits a multipart or URL-encoded body. Of equal names the last wins. The fields of the first
 * kind point into `body`; those of the second are a copy. */
bool td_form_read(td_arena *arena, td_str content_type, td_str body, td_input **fields,
                  uint32_t *count, td_error *err);
