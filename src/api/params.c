#include "api/params.h"

#include "base/json_load.h"

/* jansson makes over 200 bytes of each "{}", and does it on the loop. */
enum { MAX_BODY_BYTES = 64 * 1024 };

json_t *td_registration_params(td_exchange *x, td_error *err) {
    td_str type = td_exchange_body_type(x);
    td_str body = td_str_trim(td_str_skip_bom(x->body));
    json_t *params = json_object();
    if (!td_str_is(type, "application/json") || body.len == 0) {
        const td_pair *query = x->query.items;
        for (size_t i = 0; i < x->query.count; i++)
            json_object_set_new(params, query[i].name.ptr, td_json_str(query[i].value));
        return params;
    }
    if (x->body.len > MAX_BODY_BYTES) {
        td_fail(err, TD_TOO_LARGE, "The body has %zu bytes, but a registration's may have %d",
                x->body.len, MAX_BODY_BYTES);
        json_decref(params);
        return NULL;
    }
    json_t *doc = td_json_load(x->body, 0, err), *value = NULL;
    const char *key = NULL;
    json_object_foreach(doc, key, value) {
        td_buf text = {0};
        td_json_write(&text, value, JSON_COMPACT);
        /* A spreadsheet or pandas writes 8 as 8.0. */
        if (json_is_real(value) && td_str_ends_i(td_buf_str(&text), ".0")) text.len -= 2;
        if (!json_is_null(value))
            json_object_set_new(params, key,
                                json_is_string(value) ? json_incref(value)
                                                      : td_json_str(td_buf_str(&text)));
        td_buf_fini(&text);
    }
    if (!json_is_object(doc)) {
        td_fail(err, TD_INVALID, "The body must be a JSON object such as {\"url\": \"m.mar\"}%s%s",
                doc ? "" : ": ", doc ? "" : err->message);
        json_decref(params);
        params = NULL;
    }
    json_decref(doc);
    return params;
}
