/* Google Cloud Storage, by its JSON API: gs://BUCKET/NAME is an object, or else all the objects
 * below NAME/, which is how Vertex AI hands over a model. Either goes to a scratch folder. */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "archive/lone.h"
#include "archive/scratch.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/json.h"
#include "fetch/fetch.h"

enum { MAX_OBJECTS = 10000, MAX_PAGES = 1000, MAX_DOCUMENT_BYTES = 16 << 20 };

typedef struct {
    const td_fetch_job *job;
    uint64_t deadline_us, bytes;
    char *objects_url;
    char *authorization; /* the whole header; NULL for an anonymous request */
    size_t object_count;
} bucket;

bool td_is_google_url(const char *url) {
    return td_str_starts_i(td_str_of(url), "gs://");
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl's signature */
static size_t on_document_data(char *bytes, size_t one, size_t len, void *data) {
    (void)one;
    td_buf *text = data;
    td_buf_add(text, bytes, len);
    return text->len <= MAX_DOCUMENT_BYTES ? len : 0;
}

/* A new reference, or NULL. `header` may be NULL. */
static json_t *get_document(const bucket *b, const char *url, const char *header, bool direct,
                            td_error *err) {
    CURL *curl = curl_easy_init();
    struct curl_slist *headers = header ? curl_slist_append(NULL, header) : NULL;
    td_buf text = {0};
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_document_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &text);
    if (direct) curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    bool ok = td_curl_perform(curl, b->job, b->deadline_us, err);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    ok = ok && (status == 200 || td_fail(err, TD_INVALID, "The server answered %ld", status));
    json_t *doc = ok ? json_loadb(td_buf_str(&text).ptr, text.len, 0, NULL) : NULL;
    if (ok && !doc) td_fail(err, TD_INVALID, "The answer is not JSON");
    td_buf_fini(&text);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    return doc;
}

static bool keep_token(bucket *b, td_str token, td_error *err) {
    token = td_str_trim(token);
    bool printable = token.len > 0;
    for (size_t i = 0; i < token.len; i++) printable &= token.ptr[i] > ' ' && token.ptr[i] <= '~';
    if (!printable) return td_fail(err, TD_INVALID, "The access token is empty or malformed");
    free(b->authorization);
    b->authorization = td_format("Authorization: Bearer %.*s", TD_STR_ARG(token));
    return true;
}

/* The metadata server is asked only where the environment says that there is one. */
static bool authorize(bucket *b, td_error *err) {
    const char *token = td_variable("GOOGLE_OAUTH_ACCESS_TOKEN", NULL);
    if (token) return keep_token(b, td_str_of(token), err);
    const char *host = td_variable("GCE_METADATA_HOST", NULL);
    if (!host && td_variable("AIP_STORAGE_URI", NULL) &&
        !td_variable("STORAGE_EMULATOR_HOST", NULL))
        host = "metadata.google.internal";
    if (!host) return true;
    char *url =
        td_format("http://%s/computeMetadata/v1/instance/service-accounts/default/token", host);
    json_t *doc = get_document(b, url, "Metadata-Flavor: Google", true, err);
    bool ok = doc && keep_token(b, td_str_of(td_json_get_text(doc, "access_token")), err);
    json_decref(doc);
    free(url);
    return ok || td_error_prefix(err, "Cannot get a token from the metadata server %s: ", host);
}

/* `refused` tells whether the store answered, and its answer was no. */
static bool get_object(bucket *b, td_str name, const char *path, bool *refused, td_error *err) {
    td_buf url = {0};
    td_buf_printf(&url, "%s/", b->objects_url);
    td_url_add_escaped(&url, name);
    td_buf_add_str(&url, TD_STR("?alt=media"));
    td_fetch_job job = *b->job;
    job.url = td_buf_cstr(&url);
    job.sign = false;
    td_draft draft;
    td_transfer t = {.job = &job,
                     .draft = &draft,
                     .record = json_object(),
                     .authorization = b->authorization,
                     .deadline_us = b->deadline_us};
    char *dir = td_dir_name(path);
    bool ok = td_draft_open(&draft, dir, err) && td_transfer_run(&t, err);
    b->bytes += t.bytes;
    ok = ok && (b->bytes <= job.max_bytes || td_fail_for_size(&job, err)) &&
         td_draft_publish(&draft, path, err);
    *refused = t.refused;
    td_draft_fini(&draft);
    json_decref(t.record);
    td_buf_fini(&url);
    free(dir);
    return ok;
}

/* Those that `path` needs after its first `existing` bytes. A failure shows when it is written. */
static void make_parents(char *path, size_t existing) {
    for (char *slash = strchr(path + existing, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0755);
        *slash = '/';
    }
}

static bool get_member(bucket *b, const char *name, const char *prefix, const char *folder,
                       td_error *err) {
    if (td_str_ends_i(td_str_of(name), "/")) return true; /* the console's mark for a folder */
    if (strncmp(name, prefix, strlen(prefix)) != 0 || !td_path_is_tame(name + strlen(prefix)))
        return td_fail(err, TD_INVALID, "The object '%.200s' has no name that a file can have",
                       name);
    if (++b->object_count > MAX_OBJECTS)
        return td_fail(err, TD_TOO_LARGE, "It holds more than %d objects", MAX_OBJECTS);
    char *path = td_format("%s/%s", folder, name + strlen(prefix));
    make_parents(path, strlen(folder));
    bool refused = false;
    /* A token may run out between two large files. */
    bool ok = authorize(b, err) && (get_object(b, td_str_of(name), path, &refused, err) ||
                                    td_error_prefix(err, "%.200s: ", name));
    free(path);
    return ok;
}

static json_t *list_page(const bucket *b, const char *prefix, const char *token, td_error *err) {
    td_buf url = {0};
    td_buf_printf(&url, "%s?prefix=", b->objects_url);
    td_url_add_escaped(&url, td_str_of(prefix));
    if (token) td_buf_add_str(&url, TD_STR("&pageToken="));
    td_url_add_escaped(&url, td_str_of(token));
    json_t *page = get_document(b, td_buf_cstr(&url), b->authorization, false, err);
    td_buf_fini(&url);
    if (!page)
        td_error_prefix(err, "Cannot list it %s: ",
                        b->authorization
                            ? "with this token"
                            : "anonymously (set GOOGLE_OAUTH_ACCESS_TOKEN or GCE_METADATA_HOST)");
    return page;
}

static bool get_folder(bucket *b, td_str name, const char *folder, td_error *err) {
    char *prefix =
        td_format("%.*s%s", TD_STR_ARG(name), !name.len || td_str_ends_i(name, "/") ? "" : "/");
    json_t *page = NULL;
    const char *token = NULL;
    bool ok = true;
    for (int pages = 0; ok && (pages == 0 || token); pages++) {
        json_t *next = pages < MAX_PAGES ? list_page(b, prefix, token, err) : NULL, *item = NULL;
        if (pages == MAX_PAGES) td_fail(err, TD_TOO_LARGE, "Its list has over %d pages", MAX_PAGES);
        json_decref(page);
        page = next;
        token = td_json_get_text(page, "nextPageToken");
        ok = page != NULL;
        size_t i = 0;
        json_array_foreach(json_object_get(page, "items"), i, item) {
            ok = ok &&
                 get_member(b, td_str_of(td_json_get_text(item, "name")).ptr, prefix, folder, err);
        }
    }
    json_decref(page);
    free(prefix);
    return ok && (b->object_count || td_fail(err, TD_INVALID, "There is no such object or folder"));
}

static char *objects_url(td_str bucket_name) {
    td_str endpoint = td_str_of(td_variable("STORAGE_EMULATOR_HOST", NULL));
    if (!endpoint.len) endpoint = TD_STR("https://storage.googleapis.com");
    const char *scheme = strstr(endpoint.ptr, "://") ? "" : "http://";
    if (td_str_ends_i(endpoint, "/")) endpoint.len--;
    td_buf url = {0};
    td_buf_printf(&url, "%s%.*s/storage/v1/b/", scheme, TD_STR_ARG(endpoint));
    td_url_add_escaped(&url, bucket_name);
    td_buf_add_str(&url, TD_STR("/o"));
    return td_buf_cstr(&url);
}

/* The server adopts the folder that holds what it is given, so an archive moves up into that. */
static bool lift_archive(char **path, const char *scratch, td_error *err) {
    char *archive = td_lone_archive(*path);
    if (!archive) return true;
    free(*path);
    *path = td_format("%s/%.*s", scratch, TD_STR_ARG(td_base_name(archive)));
    bool ok = rename(archive, *path) == 0 ||
              td_fail(err, TD_INTERNAL, "cannot write %s: %s", *path, strerror(errno));
    free(archive);
    return ok;
}

static json_t *fetch_into(bucket *b, td_str name, const char *scratch, td_error *err) {
    char *base = td_url_file_name(b->job->url), *path = td_format("%s/%s", scratch, base);
    bool no_object = !name.len || td_str_ends_i(name, "/");
    bool ok = !no_object && get_object(b, name, path, &no_object, err);
    if (no_object) ok = get_folder(b, name, path, err) && lift_archive(&path, scratch, err);
    json_t *answer =
        ok ? json_pack("{so so sb sb}", "path", td_json_text(path), "name",
                       td_json_str(td_base_name(path)), "temporary", true, "fresh", true)
           : NULL;
    free(base);
    free(path);
    return answer;
}

json_t *td_fetch_from_google(const td_fetch_job *job, td_error *err) {
    td_scratch scratch;
    if (!td_url_check(job, job->url, err) || !td_scratch_make(&scratch, job->scratch, err))
        return NULL;
    td_str name = td_str_of(job->url + strlen("gs://"));
    bucket b = {.job = job,
                .deadline_us = td_now_us() + job->timeout_s * TD_SECOND,
                .objects_url = objects_url(td_str_cut(&name, '/'))};
    json_t *answer = authorize(&b, err) ? fetch_into(&b, name, scratch.path, err) : NULL;
    if (answer) {
        free(scratch.path);
    } else {
        td_scratch_remove(&scratch);
    }
    free(b.objects_url);
    free(b.authorization);
    return answer;
}
