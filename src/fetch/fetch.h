/* torchd-fetch downloads one model. It is a program of its own so that the server never loads
 * libcurl and the libraries behind it. No message here holds a URL's password or query. */
#pragma once

#include <curl/curl.h>
#include <jansson.h>

#include "base/buf.h"
#include "base/draft.h"

typedef struct {
    const char *url;
    const char *allowed_urls; /* NULL for a URL that the operator named */
    const char *store;        /* may be empty */
    const char *scratch;      /* for when the store cannot take the file */
    const json_t *in_use;     /* its keys are files in the store that must stay; may be NULL */
    bool sign;                /* as S3 wants, although the scheme is not s3 */
    bool stale_is_fine;       /* an earlier download may stand in if the source is unreachable */
    bool has_bar;             /* the server draws one */
    uint64_t max_bytes, timeout_s;
} td_fetch_job;

enum { TD_MAX_REDIRECTS = 10 };

/* Set `name` and `is_bar`; the rest starts as zeros. */
typedef struct {
    const char *name;
    uint64_t started_us, shown_us, first_bytes;
    bool is_bar, shown;
} td_progress;

typedef struct {
    const td_fetch_job *job;
    td_draft *draft;
    const char *authorization; /* a header for the first request; or NULL */
    uint64_t deadline_us;
    json_t *earlier; /* the record of an earlier download, which need not come again; or NULL */
    json_t *record;  /* gets what identifies this one's content */
    bool unchanged;  /* the earlier one is current */
    bool refused;    /* the source answered, and its answer was no */
    uint64_t bytes;
    td_progress progress;
} td_transfer;

/* store.c: a new reference to {path, name, temporary, fresh, warning?}; or NULL. */
json_t *td_fetch(const td_fetch_job *job, td_error *err);

/* transfer.c */
bool td_transfer_run(td_transfer *t, td_error *err);

/* hub.c: as `td_fetch`, for hf://OWNER/NAME/FILE. */
json_t *td_fetch_from_hub(const td_fetch_job *job, td_error *err);

/* google.c: the same for gs://BUCKET/NAME, which may be a folder. */
json_t *td_fetch_from_google(const td_fetch_job *job, td_error *err);
bool td_is_google_url(const char *url);

/* curl.c */
/* False if the exchange broke off. An error status is the caller's to look at. */
bool td_curl_perform(CURL *curl, const td_fetch_job *job, uint64_t deadline_us, td_error *err);
bool td_fail_for_size(const td_fetch_job *job, td_error *err);
/* The first of two environment variables that is set and not empty; or NULL. */
const char *td_variable(const char *first, const char *second);

/* progress.c. `total` is 0 if it is not known. */
void td_progress_show(td_progress *p, uint64_t bytes, uint64_t total);

/* address.c */
/* A new handle; NULL if the URL is malformed. */
CURLU *td_url_parse(const char *url);
/* A new string, empty if the URL lacks that part. */
char *td_url_part(CURLU *url, CURLUPart part, unsigned flags);
void td_url_add_escaped(td_buf *out, td_str text);
/* Whether it is a relative path that stays below where it starts. */
bool td_path_is_tame(const char *path);
/* A new string: the URL without its user and password. */
char *td_url_without_user(const char *url);
bool td_url_check(const td_fetch_job *job, const char *url, td_error *err);
/* A new string: the last segment of its path, made fit for a file's name. */
char *td_url_file_name(const char *url);
/* A new string: a digest that is equal for URLs that differ only in their credentials. */
char *td_url_identity(const char *url);

/* s3.c */
bool td_is_s3_url(const char *url);
/* A new string: the http(s) URL of s3://bucket/key. */
char *td_s3_http_url(const char *url);
/* Has `curl` sign its request. Without credentials it fails if `required`, and else does nothing.
 */
bool td_s3_sign(CURL *curl, CURLU *url, struct curl_slist **headers, bool required, td_error *err);
