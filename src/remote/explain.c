#include "remote/explain.h"

#include <stdlib.h>

#include "base/json.h"
#include "base/url.h"

bool td_explain_wrong_api(const td_target *t, td_error *err) {
    return td_fail(err, TD_NO_ROUTE,
                   "%s is not a server's %s API. Inference is on the server's --port, 8080 by "
                   "default, and management on the next; give the address with no route",
                   t->shown, t->api->name);
}

bool td_explain_breakdown(const td_target *t, const td_caller *c, CURLcode code, td_error *err) {
    const char *cause = *c->problem ? c->problem : curl_easy_strerror(code);
    if (c->answer.status)
        return td_fail(err, TD_UNAVAILABLE, "the answer was cut off; the server's log may say why");
    switch (code) {
    case CURLE_COULDNT_CONNECT:
        if (!t->is_local) break; /* it may be a proxy that does not answer */
        return td_fail(err, TD_UNAVAILABLE,
                       "nothing listens at %s. Start a server with 'torchd serve MODEL', or %s",
                       t->shown,
                       t->is_default ? "name another with --port or --url" : "check the address");
    case CURLE_PEER_FAILED_VERIFICATION:
        return td_fail(err, TD_UNAVAILABLE,
                       "the certificate of %s is not trusted: %s. Give the one that signed it as "
                       "--cacert FILE, and use a host name that it lists",
                       t->shown, cause);
    case CURLE_SSL_CONNECT_ERROR:
        return td_fail(err, TD_UNAVAILABLE, "%s does not speak TLS (%s); it may want http://",
                       t->shown, cause);
    case CURLE_GOT_NOTHING:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_WEIRD_SERVER_REPLY:
        return td_fail(err, TD_UNAVAILABLE,
                       "%s gave no HTTP answer (%s). The server may have stopped%s", t->shown,
                       cause, t->is_tls ? "" : ", or the port may be for https://");
    default:
        break;
    }
    return td_fail(err, TD_UNAVAILABLE, "cannot reach %s: %s", t->shown, cause);
}

static bool explain_key(const td_target *t, td_error *err) {
    if (t->key)
        return td_fail(
            err, TD_UNAUTHORIZED,
            "%s refuses the %s key in %s: it is wrong, expired, or for another server or API",
            t->shown, t->api->name, t->key_source);
    return td_fail(err, TD_UNAUTHORIZED, "%s needs its %s key. Set %s, or give --key-file FILE%s",
                   t->shown, t->api->name, t->api->key_variable,
                   t->key_is_withheld ? ". Unless it is named, the key_file.json here goes only to "
                                        "a loopback address"
                                      : "");
}

static bool explain_redirect(const td_target *t, const char *location, td_error *err) {
    char *shown = td_hide_url_secrets(location);
    td_fail(err, TD_REFUSED, "%s redirects to %s. If you trust that server, name it with --url",
            t->shown, shown);
    free(shown);
    return false;
}

bool td_explain_refusal(const td_target *t, const td_caller *c, td_error *err) {
    unsigned status = c->answer.status;
    td_str body = td_str_trim(td_buf_str(&c->answer.body));
    json_t *doc = json_loadb(body.ptr, body.len, JSON_ALLOW_NUL, NULL);
    td_str type = td_str_of(td_json_get_text(doc, "type"));
    const char *message = td_json_get_text(doc, "message"), *location = NULL;
    const char *traceback = td_json_get_text(doc, "traceback");
    curl_easy_getinfo(c->curl, CURLINFO_REDIRECT_URL, &location);
    if (!message) message = td_json_get_text(doc, "status");
    if (message) body = td_str_of(message);
    if (location) {
        explain_redirect(t, location, err);
    } else if (td_str_is(type, "InvalidKeyException")) {
        explain_key(t, err);
    } else if (td_str_is(type, "ResourceNotFoundException") ||
               td_str_is(type, "MethodNotAllowedException") ||
               (status == 404 && td_str_starts_i(body, "<"))) {
        td_explain_wrong_api(t, err);
    } else {
        bool is_missing = td_str_is(type, "ModelNotFoundException") ||
                          td_str_is(type, "ModelVersionNotFoundException");
        if (!td_str_is_utf8(body)) body.len = 0;
        td_fail(err, is_missing ? TD_NO_MODEL : TD_REFUSED, "the server answered %u%s%.*s%s%s",
                status, body.len ? ": " : "", TD_STR_ARG(body), traceback ? "\n" : "",
                traceback ? traceback : "");
    }
    json_decref(doc);
    return false;
}
