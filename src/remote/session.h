/* Requests to the target, over one connection. No redirect is followed, so the key goes nowhere
 * else. A failure's message says what to do, and may quote the server. */
#pragma once

#include <jansson.h>

#include "remote/target.h"
#include "trial/client.h"

/* Gets each piece of a successful answer as it comes. */
typedef bool td_receiver(void *data, td_str piece, td_error *err);

typedef struct {
    const td_target *target;
    td_caller caller; /* after a refusal, its answer has the status and the start of the body */
    td_receiver *receive;
    void *data;
    curl_off_t moved_bytes;
    uint64_t moved_us;
    bool is_stopped; /* by us, and `err` says why */
    td_error *err;
} td_session;

/* With a `body`, which it borrows, every request posts that. Call `_fini` either way. */
bool td_session_init(td_session *s, const td_target *target, const td_str *body,
                     const char *content_type, td_error *err);
/* False unless a whole answer came, with a status of 2xx. TD_NO_MODEL if the server says so. */
bool td_session_call(td_session *s, const char *path, td_receiver *receive, void *data,
                     td_error *err);
/* A new reference, or NULL. */
json_t *td_session_get_json(td_session *s, const char *path, td_error *err);
void td_session_fini(td_session *s);
