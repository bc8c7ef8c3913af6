#include "remote/target.h"

#include <curl/curl.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/json.h"
#include "base/text.h"
#include "base/url.h"
#include "net/address.h"

enum { MAX_TIMEOUT_SECONDS = 7 * 24 * 3600 };

const td_remote_api td_inference_api = {"inference", "TORCHD_INFERENCE_URL", "TORCHD_INFERENCE_KEY",
                                        0};
const td_remote_api td_management_api = {"management", "TORCHD_MANAGEMENT_URL",
                                         "TORCHD_MANAGEMENT_KEY", 1};

static td_str variable(const char *name) {
    return td_str_trim(td_str_of(getenv(name)));
}

/* With libcurl's parser, so that the host that is judged here is the one that it calls. */
static bool parse_url(td_target *t) {
    CURLU *url = curl_url();
    char *host = NULL;
    bool ok = (t->is_tls || td_str_starts_i(td_str_of(t->url), "http://")) &&
              !strpbrk(t->url, "?#") && curl_url_set(url, CURLUPART_URL, t->url, 0) == CURLUE_OK &&
              curl_url_get(url, CURLUPART_HOST, &host, 0) == CURLUE_OK;
    t->is_local = ok && td_authority_is_loopback(td_str_of(host));
    curl_free(host);
    curl_url_cleanup(url);
    return ok;
}

static bool set_url(td_target *t, td_str text, const char *source, td_error *err) {
    if (td_str_starts_i(text, "unix:") && text.len > strlen("unix:")) {
        t->shown = td_str_dup(text);
        t->unix_socket = td_strdup(t->shown + strlen("unix:"));
        t->url = td_strdup("http://localhost");
        t->is_local = true;
        return true;
    }
    const char *scheme = memmem(text.ptr, text.len, "://", strlen("://")) ? "" : "http://";
    while (td_str_ends_i(text, "/")) text.len--;
    t->url = td_format("%s%.*s", scheme, TD_STR_ARG(text));
    t->shown = td_hide_url_secrets(t->url);
    t->is_tls = td_str_starts_i(td_str_of(t->url), "https://");
    /* The server prints such an address for each model. */
    if (strstr(t->url, "/predictions/"))
        return td_fail(err, TD_INVALID, "%s takes the server's address, without /predictions/MODEL",
                       source);
    /* libcurl would take a bare port for an IPv4 address. */
    bool is_number = td_str_to_int(text, &(int64_t){0});
    return (!is_number && parse_url(t)) ||
           td_fail(err, TD_INVALID,
                   "%s takes an address such as http://127.0.0.1:%u or unix:PATH, with no query",
                   source, 8080 + t->api->port_offset);
}

static bool choose_url(td_target *t, const td_arguments *a, td_error *err) {
    const char *url = a->values[TD_REMOTE_URL].text, *port = a->values[TD_REMOTE_PORT].text;
    if (url && port) return td_fail(err, TD_INVALID, "give --url or --port, not both");
    if (url) return set_url(t, td_str_trim(td_str_of(url)), "--url", err);
    td_str preset = variable(t->api->url_variable);
    if (preset.len && !port) return set_url(t, preset, t->api->url_variable, err);
    t->is_default = !port;
    const td_setting_row *row = &td_setting_rows[TD_S_PORT];
    int64_t number = 0;
    if (!td_str_to_int(td_str_of(port ? port : row->defaults[0]), &number) || number < row->min ||
        number > row->max)
        return td_fail(err, TD_INVALID, "--port takes a number from %d to %d", (int)row->min,
                       (int)row->max);
    char *local = td_format("127.0.0.1:%u", (unsigned)number + t->api->port_offset);
    bool ok = set_url(t, td_str_of(local), "--port", err);
    free(local);
    return ok;
}

static bool set_key(td_target *t, td_str key, const char *source, td_error *err) {
    bool fits = key.len > 0;
    for (size_t i = 0; i < key.len; i++) fits &= (unsigned char)key.ptr[i] >= ' ';
    if (!fits) return td_fail(err, TD_UNAUTHORIZED, "%s holds no %s key", source, t->api->name);
    t->key = td_str_dup(key);
    t->key_source = source;
    return true;
}

/* No message quotes the file, since a part of it may be a key. */
static bool read_key_file(td_target *t, const char *path, td_error *err) {
    td_buf file = {0};
    bool ok = td_read_text(path, &file, err) || td_fail(err, TD_UNAUTHORIZED, "%s", err->message);
    td_str key = td_text_trim(td_buf_str(&file));
    json_t *doc = json_loadb(key.ptr, key.len, 0, NULL);
    if (td_str_starts_i(key, "{"))
        key = td_str_of(td_json_get_text(json_object_get(doc, t->api->name), "key"));
    ok = ok && set_key(t, key, path, err);
    json_decref(doc);
    td_buf_fini(&file);
    return ok;
}

static bool choose_key(td_target *t, const char *path, td_error *err) {
    if (path) return read_key_file(t, path, err);
    td_str key = variable(t->api->key_variable);
    if (key.len) return set_key(t, key, t->api->key_variable, err);
    /* A server on this machine wrote it, and the user has not asked to send it anywhere. This
     * server may need no key, so a file that is of no use is no failure. */
    const char *found = td_setting_default(TD_S_KEY_FILE, TD_DOOR_TORCHSERVE);
    if (!td_is_file(found)) return true;
    t->key_is_withheld = !t->is_local;
    if (t->is_local) read_key_file(t, found, err);
    return true;
}

bool td_target_init(td_target *t, const td_remote_api *api, const td_arguments *a, td_error *err) {
    const char *timeout = a->values[TD_REMOTE_TIMEOUT].text;
    char *end = NULL;
    *t = (td_target){.api = api,
                     .cacert = a->values[TD_REMOTE_CACERT].text,
                     .insecure = a->values[TD_REMOTE_INSECURE].text != NULL,
                     .timeout_s = strtod(timeout, &end)};
    if (!*timeout || *end || !(t->timeout_s >= 0 && t->timeout_s <= MAX_TIMEOUT_SECONDS))
        return td_fail(err, TD_INVALID, "--timeout takes seconds from 0 to %d, with no unit",
                       MAX_TIMEOUT_SECONDS);
    if (t->cacert && t->insecure)
        return td_fail(err, TD_INVALID, "give --cacert or --insecure, not both");
    if (!choose_url(t, a, err)) return false;
    /* Whoever gives these expects the key to travel encrypted. */
    if ((t->cacert || t->insecure) && !t->is_tls)
        return td_fail(err, TD_INVALID, "%s needs a --url that starts with https://",
                       t->cacert ? "--cacert" : "--insecure");
    if (t->cacert && access(t->cacert, R_OK) != 0)
        return td_fail(err, TD_INTERNAL, "cannot read --cacert %s: %s", t->cacert, strerror(errno));
    return choose_key(t, a->values[TD_REMOTE_KEY_FILE].text, err);
}

void td_target_fini(td_target *t) {
    free(t->url);
    free(t->shown);
    free(t->unix_socket);
    free(t->key);
}
