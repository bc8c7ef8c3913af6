/* The hub's two requests: what a file is, and its bytes. */
#include <errno.h>
#include <gnutls/crypto.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buf.h"
#include "fetch/hub.h"

enum { SHA256_BYTES = 32, MAX_TRIES = 5 };
#define DIGITS "0123456789abcdef"

typedef struct {
    CURL *curl;
    struct curl_slist *headers;
    long status;
    /* For a download: */
    int fd;
    uint64_t have, total;
    td_progress progress;
    bool has_begun;
    td_error stop; /* why we broke it off, unless its code is TD_OK */
} request;

/* Valid until the next call. */
static const char *header_of(const request *r, const char *name) {
    struct curl_header *header = NULL;
    CURLHcode found = curl_easy_header(r->curl, name, 0, CURLH_HEADER, -1, &header);
    return found == CURLHE_OK ? header->value : NULL;
}

static bool send_to(const td_hub *hub, request *r, const char *url, td_error *err) {
    size_t len = strlen(hub->endpoint);
    bool is_hub = strncmp(url, hub->endpoint, len) == 0 && url[len] == '/';
    curl_slist_free_all(r->headers);
    /* Large files come from other hosts, which must not learn the token. */
    r->headers = is_hub && hub->authorization ? curl_slist_append(NULL, hub->authorization) : NULL;
    curl_easy_setopt(r->curl, CURLOPT_HTTPHEADER, r->headers);
    curl_easy_setopt(r->curl, CURLOPT_URL, url);
    curl_easy_setopt(r->curl, CURLOPT_PROTOCOLS_STR,
                     td_str_starts_i(td_str_of(hub->endpoint), "https:") ? "https" : "http,https");
    bool ok = td_curl_perform(r->curl, hub->job, hub->deadline_us, err);
    curl_easy_getinfo(r->curl, CURLINFO_RESPONSE_CODE, &r->status);
    return ok;
}

static bool check_status(const td_hub *hub, long status, td_error *err) {
    if (status == 200 || status == 206) return true;
    if (status == 404)
        return td_fail(err, TD_NO_MODEL, "The hub has no such model, revision or file");
    if (status == 401 || status == 403)
        return td_fail(err, TD_INVALID,
                       "The hub answered %ld. Check the name; for a private or gated model, %s",
                       status,
                       hub->authorization ? "check that your token may read it" : "set HF_TOKEN");
    bool may_pass = status >= 500 || status == 408 || status == 429;
    return td_fail(err, may_pass ? TD_UNAVAILABLE : TD_INVALID, "The hub answered %ld", status);
}

/* `suffices` sees each answer, and may end the way early. */
static bool follow(const td_hub *hub, request *r, const char *first_url,
                   bool (*suffices)(const request *r, void *data), void *data, td_error *err) {
    char *url = td_strdup(first_url);
    bool ok = true;
    for (int redirects = 0; ok; redirects++) {
        ok = send_to(hub, r, url, err);
        const char *next = NULL;
        curl_easy_getinfo(r->curl, CURLINFO_REDIRECT_URL, &next);
        if (!ok || (r->status < 400 && suffices && suffices(r, data))) break;
        if (r->status / 100 != 3 || !next) {
            ok = check_status(hub, r->status, err);
            break;
        }
        free(url);
        url = td_strdup(next);
        if (redirects == TD_MAX_REDIRECTS)
            ok = td_fail(err, TD_INVALID, "It redirects more than %d times", TD_MAX_REDIRECTS);
    }
    free(url);
    return ok;
}

static void request_fini(request *r) {
    curl_easy_cleanup(r->curl);
    curl_slist_free_all(r->headers);
}

/* These become the names of files. */
static void keep_name(char *to, size_t room, const char *value) {
    if (*to || !value) return;
    if (strncmp(value, "W/", 2) == 0) value += 2;
    value += *value == '"';
    size_t len = strspn(value, DIGITS "ghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-");
    if (len < room && (!value[len] || value[len] == '"'))
        snprintf(to, room, "%.*s", (int)len, value);
}

static bool note_facts(const request *r, void *data) {
    td_hub_file *file = data;
    keep_name(file->commit, sizeof file->commit, header_of(r, "X-Repo-Commit"));
    keep_name(file->etag, sizeof file->etag, header_of(r, "X-Linked-Etag"));
    if (r->status == 200) keep_name(file->etag, sizeof file->etag, header_of(r, "ETag"));
    const char *size = header_of(r, "X-Linked-Size");
    if (!size && r->status == 200) size = header_of(r, "Content-Length");
    int64_t bytes = 0;
    if (!td_str_to_int(td_str_of(size), &bytes) || bytes < 0) return false;
    file->bytes = (uint64_t)bytes;
    return true;
}

bool td_hub_look_up(const td_hub *hub, const char *url, td_hub_file *file, td_error *err) {
    request r = {.curl = curl_easy_init()};
    *file = (td_hub_file){.bytes = UINT64_MAX};
    curl_easy_setopt(r.curl, CURLOPT_NOBODY, 1L);
    bool ok = follow(hub, &r, url, note_facts, file, err);
    request_fini(&r);
    if (ok && (!*file->commit || !*file->etag || file->bytes == UINT64_MAX))
        return td_fail(err, TD_UNAVAILABLE,
                       "The answer lacks the file's commit, ETag or size; check HF_ENDPOINT");
    return ok && (file->bytes <= hub->job->max_bytes || td_fail_for_size(hub->job, err));
}

static bool fail_to_write(td_error *err) {
    return td_fail(err, TD_INTERNAL,
                   "Cannot write to the cache: %s. Free some room, or set "
                   "HF_HUB_CACHE",
                   strerror(errno));
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl's signature */
static size_t on_data(char *bytes, size_t one, size_t len, void *data) {
    (void)one;
    request *r = data;
    curl_easy_getinfo(r->curl, CURLINFO_RESPONSE_CODE, &r->status);
    if (r->status != 200 && r->status != 206) return len;
    if (!r->has_begun && r->status == 200) r->have = 0; /* it takes no ranges */
    r->has_begun = true;
    if (r->have + len > r->total)
        return td_fail(&r->stop, TD_INVALID, "It is longer than the hub said");
    for (size_t done = 0; done < len;) {
        ssize_t written = pwrite(r->fd, bytes + done, len - done, (off_t)r->have);
        if (written < 0) return fail_to_write(&r->stop);
        done += (size_t)written;
        r->have += (uint64_t)written;
    }
    td_progress_show(&r->progress, r->have, r->total);
    return len;
}

static bool fetch_rest(const td_hub *hub, request *r, const char *url, td_error *err) {
    char range[32];
    snprintf(range, sizeof range, "%" PRIu64 "-", r->have);
    curl_easy_setopt(r->curl, CURLOPT_RANGE, r->have ? range : NULL);
    r->has_begun = false;
    bool ok = follow(hub, r, url, NULL, NULL, err);
    if (r->stop.code) return td_fail(err, r->stop.code, "%s", r->stop.message);
    return ok && (r->have == r->total || td_fail(err, TD_UNAVAILABLE, "It broke off"));
}

/* A large file's ETag is its SHA-256. A small one's is git's, and its size must do. */
static bool is_digest(const char *etag) {
    return strlen(etag) == 2 * SHA256_BYTES && !etag[strspn(etag, DIGITS)];
}

static bool has_digest(int fd, const char *etag) {
    if (!is_digest(etag)) return true;
    static char block[1 << 20];
    gnutls_hash_hd_t hash;
    if (gnutls_hash_init(&hash, GNUTLS_DIG_SHA256) != 0) abort();
    off_t at = 0;
    for (ssize_t got; (got = pread(fd, block, sizeof block, at)) > 0; at += got)
        gnutls_hash(hash, block, (size_t)got);
    unsigned char digest[SHA256_BYTES];
    gnutls_hash_deinit(hash, digest);
    for (size_t i = 0; i < sizeof digest; i++)
        if (etag[2 * i] != DIGITS[digest[i] >> 4] || etag[2 * i + 1] != DIGITS[digest[i] & 15])
            return false;
    return true;
}

bool td_hub_download(const td_hub *hub, const char *url, const td_hub_file *file, int fd,
                     const char *name, td_error *err) {
    struct stat info;
    if (fstat(fd, &info) != 0) return fail_to_write(err);
    request r = {.curl = curl_easy_init(),
                 .fd = fd,
                 .total = file->bytes,
                 .progress = {.name = name, .is_bar = hub->job->has_bar}};
    /* After a power cut the start may be zeros, which only a digest would show. */
    r.have =
        is_digest(file->etag) && (uint64_t)info.st_size <= r.total ? (uint64_t)info.st_size : 0;
    curl_easy_setopt(r.curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(r.curl, CURLOPT_WRITEDATA, &r);
    bool ok = ftruncate(fd, (off_t)r.have) == 0 || fail_to_write(err);
    /* Only tries that bring nothing new are counted. */
    for (int fruitless = 0; ok && r.have < r.total;) {
        uint64_t had = r.have;
        if (fetch_rest(hub, &r, url, err)) break;
        ok = err->code == TD_UNAVAILABLE && (r.have > had || ++fruitless < MAX_TRIES);
        if (ok) usleep((useconds_t)fruitless * 250000);
    }
    request_fini(&r);
    if (!ok && r.have && is_digest(file->etag) &&
        (err->code == TD_UNAVAILABLE || err->code == TD_EXPIRED))
        return td_fail(err, err->code, "%s. The next try goes on from byte %" PRIu64, err->message,
                       r.have);
    if (ok && !has_digest(fd, file->etag)) {
        if (ftruncate(fd, 0) != 0) return fail_to_write(err);
        return td_fail(err, TD_INVALID, "Its SHA-256 is not what the hub said; try again");
    }
    return ok && (fsync(fd) == 0 || fail_to_write(err));
}
