/* What a URL says: whether it may be fetched, and which file it stands for. */
#include <ctype.h>
#include <gnutls/crypto.h>
#include <stdlib.h>

#include "base/fs.h"
#include "base/url.h"
#include "config/pattern.h"
#include "fetch/fetch.h"

/* Leaves room for the prefix and the suffix of the hidden names that are made from it. */
enum { MAX_FILE_NAME_BYTES = 200 };

CURLU *td_url_parse(const char *url) {
    CURLU *parsed = curl_url();
    unsigned flags = CURLU_NON_SUPPORT_SCHEME | CURLU_PATH_AS_IS | CURLU_ALLOW_SPACE;
    if (curl_url_set(parsed, CURLUPART_URL, url, flags) == CURLUE_OK) return parsed;
    curl_url_cleanup(parsed);
    return NULL;
}

char *td_url_part(CURLU *url, CURLUPart part, unsigned flags) {
    char *theirs = NULL;
    if (url) curl_url_get(url, part, &theirs, flags);
    char *ours = td_strdup(theirs ? theirs : "");
    curl_free(theirs);
    return ours;
}

void td_url_add_escaped(td_buf *out, td_str text) {
    char *escaped = text.len ? curl_easy_escape(NULL, text.ptr, (int)text.len) : NULL;
    td_buf_add_str(out, td_str_of(escaped));
    curl_free(escaped);
}

bool td_path_is_tame(const char *path) {
    for (const char *c = path; *c; c++)
        if (iscntrl((unsigned char)*c)) return false;
    for (td_str rest = td_str_of(path); rest.len;) {
        td_str part = td_str_cut(&rest, '/');
        if (!part.len || td_str_is(part, ".") || td_str_is(part, "..")) return false;
    }
    return *path && !td_str_ends_i(td_str_of(path), "/");
}

/* A new string, with '_' for each control character. A name in a bucket is taken as it stands, as
 * the stores' own tools do. */
static char *plain_path(const char *url) {
    if (td_is_s3_url(url) || td_is_google_url(url)) return td_strdup(strchr(url, '/') + 1);
    CURLU *parsed = td_url_parse(url);
    char *escaped = td_url_part(parsed, CURLUPART_PATH, 0);
    int len = 0;
    char *decoded = curl_easy_unescape(NULL, escaped, 0, &len);
    char *path = td_str_dup((td_str){decoded ? decoded : "", (size_t)len});
    for (int i = 0; i < len; i++)
        if ((unsigned char)path[i] < ' ') path[i] = '_';
    curl_free(decoded);
    free(escaped);
    curl_url_cleanup(parsed);
    return path;
}

static bool climbs(const char *url) {
    char *path = plain_path(url);
    bool found = false;
    for (td_str rest = td_str_of(path); !found && rest.len;)
        found = td_str_is(td_str_cut(&rest, '/'), "..");
    free(path);
    return found;
}

/* A new string. Otherwise https://allowed.example:x@other.example would pass for the first host. */
static char *without_user(const char *url) {
    const char *host = strstr(url, "://") + 3;
    const char *at = memrchr(host, '@', strcspn(host, "/?#"));
    return td_format("%.*s%s", (int)(host - url), url, at ? at + 1 : host);
}

/* One that TorchServe's default allows, whose refusal has its wording. */
static bool has_usual_scheme(const char *url) {
    return !td_is_s3_url(url) && !td_is_google_url(url) && !td_is_hub_url(url);
}

bool td_url_check(const td_fetch_job *job, const char *url, td_error *err) {
    if (!job->allowed_urls) return true;
    char *shown = td_hide_url_secrets(url), *bare = without_user(url);
    bool ok = true;
    if (climbs(url)) {
        ok = td_fail(err, TD_FORBIDDEN, "Relative path is not allowed in url: %s", shown);
    } else if (!td_patterns_match(job->allowed_urls, td_str_of(bare))) {
        ok = td_fail(err, TD_FORBIDDEN, "Given URL %s does not match any allowed URL(s)%s", shown,
                     *job->allowed_urls && has_usual_scheme(url) ? "" : ". Add it to allowed_urls");
    }
    free(bare);
    free(shown);
    return ok;
}

char *td_url_file_name(const char *url) {
    char *path = plain_path(url);
    td_str base = td_base_name(path);
    if (base.len > MAX_FILE_NAME_BYTES)
        base = (td_str){base.ptr + base.len - MAX_FILE_NAME_BYTES, MAX_FILE_NAME_BYTES};
    char *name = td_str_dup(base.len ? base : TD_STR("model"));
    bool is_text = td_str_is_utf8(base);
    for (char *c = name; *c; c++)
        if (!is_text && (unsigned char)*c >= 0x80) *c = '_';
    if (name[0] == '.') name[0] = '_';
    /* A client's model is restored by this name, in which ".." would be refused. */
    for (char *dots = name; (dots = strstr(dots, ".."));) *dots = '_';
    free(path);
    return name;
}

/* Of S3, CloudFront, Google Cloud Storage and Azure. */
static bool is_signature_part(td_str name) {
    static const char *const names[] = {"AWSAccessKeyId",
                                        "GoogleAccessId",
                                        "Signature",
                                        "Expires",
                                        "Policy",
                                        "Key-Pair-Id",
                                        "sig",
                                        "se",
                                        "st",
                                        "sp",
                                        "spr",
                                        "sv",
                                        "ske",
                                        "skt"};
    for (size_t i = 0; i < TD_COUNT(names); i++)
        if (td_str_is(name, names[i])) return true;
    return td_str_starts_i(name, "X-Amz-") || td_str_starts_i(name, "X-Goog-");
}

char *td_url_identity(const char *url) {
    char *bare = without_user(url);
    td_str query = td_str_of(bare);
    td_buf text = {0}, hex = {0};
    td_buf_add_str(&text, td_str_cut(&query, '?'));
    while (query.len) {
        td_str pair = td_str_cut(&query, '&'), value = pair;
        if (!is_signature_part(td_str_cut(&value, '=')))
            td_buf_printf(&text, "&%.*s", TD_STR_ARG(pair));
    }
    unsigned char digest[32];
    if (gnutls_hash_fast(GNUTLS_DIG_SHA256, text.ptr, text.len, digest) != 0) abort();
    for (size_t i = 0; i < sizeof digest; i++) td_buf_printf(&hex, "%02x", digest[i]);
    td_buf_fini(&text);
    free(bare);
    return td_buf_cstr(&hex);
}
