/* Bodies that hold several named fields. */
#pragma once

#include "net/http.h"

enum { TD_FORM_MAX_FIELDS = 1024 };

/* The call's Content-Type in lower case and without its parameters, in its arena. */
td_str td_body_type(td_http_call *call);
/* Whether every piece of `body` has the shape name=value, with a name that a form could have. */
bool td_form_is_plausible(td_str body);
/* Splits a multipart or URL-encoded body into the call's arena. Of equal names the last wins. */
bool td_form_read(td_http_call *call, td_input **fields, uint32_t *count, td_error *err);
