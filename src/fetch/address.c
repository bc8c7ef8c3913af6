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

/* Also as servers read it that decode once more, take a backslash for a slash, or end a segment's
 * name at a semicolon. */
static bool climbs(const char *url) {
    char *path = plain_path(url);
    int len = 0;
    char *twice = curl_easy_unescape(NULL, path, 0, &len);
    if (!twice) abort();
    bool found = false;
    for (size_t at = 0, part; !found && at < (size_t)len; at += part + 1) {
        part = strcspn(twice + at, "/\\;");
        found = td_str_is((td_str){twice + at, part}, "..");
    }
    curl_free(twice);
    free(path);
    return found;
}

char *td_url_without_user(const char *url) {
    const char *host = strstr(url, "://") + 3;
    const char *at = memrchr(host, '@', strcspn(host, "/?#"));
    return td_format("%.*s%s", (int)(host - url), url, at ? at + 1 : host);
}

/* One that TorchServe's default allows, whose refusal has its wording. */
static bool has_usual_scheme(const char *url) {
    return !td_is_s3_url(url) && !td_is_google_url(url) && !td_is_hub_url(url);
}

static void add_part(td_buf *out, const char *before, CURLU *url, CURLUPart part) {
    char *text = td_url_part(url, part, 0);
    if (*text) td_buf_printf(out, "%s%s", before, text);
    free(text);
}

/* Undoes the escapes that change nothing for the server (RFC 3986, 6.2.2.2). */
static void add_path(td_buf *out, CURLU *url, bool is_file) {
    char *path = td_url_part(url, CURLUPART_PATH, 0);
    for (const char *c = path; *c; c++) {
        bool is_escape =
            *c == '%' && isxdigit((unsigned char)c[1]) && isxdigit((unsigned char)c[2]);
        int byte = is_escape ? (int)strtol((char[]){c[1], c[2], '\0'}, NULL, 16) : 0;
        bool is_needless =
            byte && (isalnum(byte) || strchr("-._", byte) || (is_file && byte == '/'));
        td_buf_add_char(out, (char)(is_needless ? byte : *c));
        if (is_needless) c += 2;
    }
    free(path);
}

/* A new string: the URL as libcurl will use it, with no user and no fragment. So neither
 * https://other.example?.allowed.example/ nor /secret#.mar passes for what it resembles. */
static char *as_requested(CURLU *url, const char *written) {
    bool is_file = td_str_starts_i(td_str_of(written), "file:");
    td_buf out = {0};
    add_part(&out, "", url, CURLUPART_SCHEME);
    td_buf_add_str(&out, TD_STR("://"));
    add_part(&out, "", url, CURLUPART_HOST);
    /* libcurl drops it, but an expression that has it must still match. */
    if (td_str_starts_i(td_str_of(written), "file://localhost/"))
        td_buf_add_str(&out, TD_STR("localhost"));
    add_part(&out, ":", url, CURLUPART_PORT);
    add_path(&out, url, is_file);
    if (!is_file) add_part(&out, "?", url, CURLUPART_QUERY);
    return td_buf_cstr(&out);
}

static bool is_allowed(const char *patterns, const char *url, bool *gave_up) {
    if (!has_usual_scheme(url)) return td_patterns_match(patterns, td_str_of(url), gave_up);
    /* Or https://allowed.example:x@other.example would pass for the first host. */
    char *bare = td_url_without_user(url);
    CURLU *parsed = td_url_parse(url); /* if it is malformed, the download says so */
    char *requested = parsed ? as_requested(parsed, bare) : NULL;
    bool ok = td_patterns_match(patterns, td_str_of(bare), gave_up) &&
              (!parsed || td_patterns_match(patterns, td_str_of(requested), gave_up));
    free(requested);
    curl_url_cleanup(parsed);
    free(bare);
    return ok;
}

bool td_url_check(const td_fetch_job *job, const char *url, td_error *err) {
    if (!job->allowed_urls) return true;
    char *shown = td_hide_url_secrets(url);
    bool ok = true, gave_up = false;
    if (climbs(url)) {
        ok = td_fail(err, TD_FORBIDDEN, "Relative path is not allowed in url: %s", shown);
    } else if (!is_allowed(job->allowed_urls, url, &gave_up)) {
        const char *mend =
            *job->allowed_urls && has_usual_scheme(url) ? "" : ". Add it to allowed_urls";
        if (gave_up)
            mend = ". An expression in allowed_urls passed the limit of " TD_PATTERN_LIMITS
                   " on it; write that so that it backtracks less";
        ok = td_fail(err, TD_FORBIDDEN, "Given URL %s does not match any allowed URL(s)%s", shown,
                     mend);
    }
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
    char *bare = td_url_without_user(url);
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
