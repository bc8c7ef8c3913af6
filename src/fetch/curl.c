/* What every request of ours has in common. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/trust.h"
#include "fetch/fetch.h"

enum { CONNECT_SECONDS = 30, SILENT_SECONDS = 120 };

bool td_fail_for_size(const td_fetch_job *job, td_error *err) {
    return td_fail(err, TD_TOO_LARGE, "It is larger than max_download_size, %" PRIu64 " bytes",
                   job->max_bytes);
}

static void trust_authorities(CURL *curl) {
    const char *chosen = getenv("AWS_CA_BUNDLE");
    if (!chosen || !*chosen) chosen = td_chosen_ca_file();
    if (chosen) curl_easy_setopt(curl, CURLOPT_CAINFO, chosen);
}

bool td_curl_perform(CURL *curl, const td_fetch_job *job, uint64_t deadline_us, td_error *err) {
    char cause[CURL_ERROR_SIZE] = "";
    uint64_t now_us = td_now_us(),
             left_ms = deadline_us > now_us ? (deadline_us - now_us) / TD_MS : 0;
    trust_authorities(curl);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "torchd/" TORCHD_VERSION);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L * 1024);
    curl_easy_setopt(curl, CURLOPT_MAXFILESIZE_LARGE, (curl_off_t)job->max_bytes);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)left_ms + 1);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)SILENT_SECONDS);
    CURLcode result = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    if (result == CURLE_FILESIZE_EXCEEDED) return td_fail_for_size(job, err);
    if (result == CURLE_OPERATION_TIMEDOUT && td_now_us() + 100 * TD_MS >= deadline_us)
        return td_fail(err, TD_EXPIRED, "It took longer than download_timeout, %" PRIu64 " s",
                       job->timeout_s);
    return result == CURLE_OK ||
           td_fail(err, TD_UNAVAILABLE, "%s", *cause ? cause : curl_easy_strerror(result));
}

/* A key from a secret's file, or from a .env saved on Windows, ends in a line break. */
static const char *trimmed_variable(const char *name) {
    td_str value = td_str_of(getenv(name)), bare = td_str_trim(value);
    if (bare.len != value.len) {
        char *copy = td_str_dup(bare);
        setenv(name, copy, 1);
        free(copy);
    }
    return bare.len ? getenv(name) : NULL;
}

const char *td_variable(const char *first, const char *second) {
    const char *value = trimmed_variable(first);
    return value || !second ? value : trimmed_variable(second);
}
