/* Getting the bytes. Redirects are followed here and not by libcurl, so that each is checked. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/json.h"
#include "base/url.h"
#include "fetch/fetch.h"

enum { MAX_REFUSAL_BYTES = 4096 };

/* What tells one content of a URL from the next, in the order of trust. */
static const struct {
    const char *answer, *question;
} validators[] = {{"ETag", "If-None-Match"}, {"Last-Modified", "If-Modified-Since"}};

typedef struct {
    td_transfer *transfer;
    CURL *curl;
    struct curl_slist *headers;
    td_buf refusal; /* the start of a body that is not the file */
    bool is_signed;
    bool stopped; /* by us, and `err` says why */
    td_error *err;
} hop;

static long status_of(const hop *h) {
    long status = 0;
    curl_easy_getinfo(h->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl's signature */
static size_t on_data(char *bytes, size_t one, size_t len, void *data) {
    (void)one;
    hop *h = data;
    td_transfer *t = h->transfer;
    long status = status_of(h);
    if (status != 0 && status != 200) { /* a file has no status */
        td_buf_add(&h->refusal, bytes, len);
        return h->refusal.len < MAX_REFUSAL_BYTES ? len : 0;
    }
    t->bytes += len;
    h->stopped = t->bytes > t->job->max_bytes
                     ? !td_fail_for_size(t->job, h->err)
                     : !td_draft_write(t->draft, (td_str){bytes, len}, h->err);
    curl_off_t total = 0;
    curl_easy_getinfo(h->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &total);
    td_progress_show(&t->progress, t->bytes, total > 0 ? (uint64_t)total : 0);
    return h->stopped ? 0 : len;
}

static void ask_if_changed(hop *h) {
    for (size_t i = 0; i < TD_COUNT(validators); i++) {
        const char *value = td_json_get_text(h->transfer->earlier, validators[i].answer);
        if (!value) continue;
        char *header = td_format("%s: %s", validators[i].question, value);
        h->headers = curl_slist_append(h->headers, header);
        free(header);
        return;
    }
}

static void note_validators(const hop *h) {
    for (size_t i = 0; i < TD_COUNT(validators); i++) {
        struct curl_header *header = NULL;
        if (curl_easy_header(h->curl, validators[i].answer, 0, CURLH_HEADER, -1, &header) ==
            CURLHE_OK)
            json_object_set_new(h->transfer->record, validators[i].answer,
                                td_json_text(header->value));
    }
}

/* Of S3's error document only the code is safe to show: the rest repeats the request. */
static bool fail_status(hop *h, long status) {
    const char *code = strstr(td_buf_cstr(&h->refusal), "<Code>");
    code = code ? code + strlen("<Code>") : "";
    int len = 0;
    while (len < 64 && isalnum((unsigned char)code[len])) len++;
    h->transfer->refused = status < 500 && status != 408 && status != 429;
    return td_fail(h->err, TD_INVALID, "The server answered %ld%s%.*s", status, len ? " " : "", len,
                   code);
}

static bool perform(hop *h, CURLU *url, char **redirect) {
    td_transfer *t = h->transfer;
    CURL *curl = h->curl;
    ask_if_changed(h);
    curl_easy_setopt(curl, CURLOPT_CURLU, url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, h->headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, h);
    td_error cause;
    bool ok = td_curl_perform(curl, t->job, t->deadline_us, &cause);

    long status = status_of(h);
    const char *next = NULL;
    curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &next);
    if (h->stopped) return false;
    if (status == 304 && t->earlier) return t->unchanged = true;
    if (status / 100 == 3 && next) {
        /* libcurl puts the signing keys into a relative redirect, as its user and password. */
        *redirect = h->is_signed && td_is_url(next) ? td_url_without_user(next) : td_strdup(next);
        return true;
    }
    if (status >= 201) return fail_status(h, status);
    if (!ok) return td_fail(h->err, cause.code, "%s", cause.message);
    if (status) note_validators(h);
    return true;
}

/* A local file has no validators of HTTP's kind, so its size and time stand in. */
static bool check_file(td_transfer *t, CURLU *url, td_error *err) {
    char *path = td_url_part(url, CURLUPART_PATH, CURLU_URLDECODE);
    struct stat info;
    bool exists = stat(path, &info) == 0;
    const char *cause = exists ? "It is no plain file" : strerror(errno);
    free(path);
    if (!exists || !S_ISREG(info.st_mode)) return td_fail(err, TD_INVALID, "%s", cause);
    json_t *state = json_pack("[III]", (json_int_t)info.st_size, (json_int_t)info.st_ctim.tv_sec,
                              (json_int_t)info.st_ctim.tv_nsec);
    t->unchanged = json_equal(json_object_get(t->earlier, "sourceFile"), state);
    json_object_set_new(t->record, "sourceFile", state);
    return true;
}

/* A new string; libcurl takes no space in a URL, and people write them. */
static char *escape_spaces(const char *url) {
    td_buf out = {0};
    for (; *url; url++) td_buf_add_str(&out, *url == ' ' ? TD_STR("%20") : (td_str){url, 1});
    return td_buf_cstr(&out);
}

/* Only the first request is signed, and only it may read a file. */
static bool get(td_transfer *t, const char *text, bool first, char **redirect, td_error *err) {
    bool s3 = first && td_is_s3_url(text);
    char *address = s3 ? td_s3_http_url(text) : escape_spaces(text);
    td_str start = td_str_of(address);
    bool is_file = first && !s3 && td_str_starts_i(start, "file://");
    /* Escaping must not make a URL of what was none when it was checked. */
    CURLU *written = td_url_parse(text), *url = s3 || written ? td_url_parse(address) : NULL;
    curl_url_cleanup(written);
    hop h = {.transfer = t, .curl = curl_easy_init(), .err = err};
    bool ok = url || td_fail(err, TD_INVALID, "The URL is malformed");
    ok =
        ok && (is_file || td_str_starts_i(start, "http://") || td_str_starts_i(start, "https://") ||
               td_fail(err, TD_INVALID, "%s",
                       s3      ? "AWS_ENDPOINT_URL must start with http:// or https://"
                       : first ? "torchd downloads from http, https, file, s3, gs and hf URLs"
                               : "It redirects to a URL that is not http or https"));
    if (first && t->authorization) h.headers = curl_slist_append(NULL, t->authorization);
    if (ok && is_file) ok = check_file(t, url, err);
    h.is_signed = !is_file && first && (s3 || t->job->sign);
    if (ok && h.is_signed) ok = td_s3_sign(h.curl, url, &h.headers, t->job->sign, err);
    curl_easy_setopt(h.curl, CURLOPT_PROTOCOLS_STR, is_file ? "file" : "http,https");
    if (ok && !t->unchanged) ok = perform(&h, url, redirect);
    /* A model is code, and anybody on the way could change it. */
    if (*redirect && td_str_starts_i(start, "https:") &&
        td_str_starts_i(td_str_of(*redirect), "http:"))
        ok = td_fail(err, TD_INVALID, "It redirects from https to http");
    curl_easy_cleanup(h.curl);
    curl_slist_free_all(h.headers);
    curl_url_cleanup(url);
    td_buf_fini(&h.refusal);
    free(address);
    return ok;
}

bool td_transfer_run(td_transfer *t, td_error *err) {
    char *url = td_strdup(t->job->url), *name = td_url_file_name(url);
    t->progress = (td_progress){.name = name, .is_bar = t->job->has_bar};
    bool ok = true;
    for (int redirects = 0; ok && url; redirects++) {
        char *next = NULL;
        ok = get(t, url, redirects == 0, &next, err);
        free(url);
        url = next;
        if (next && redirects == TD_MAX_REDIRECTS)
            ok = td_fail(err, TD_INVALID, "It redirects more than %d times", TD_MAX_REDIRECTS);
        if (ok && next && td_is_url(next) && !td_url_check(t->job, next, err))
            ok = td_fail(err, err->code, "%s. The registered URL redirects there", err->message);
    }
    free(name);
    free(url);
    return ok;
}
