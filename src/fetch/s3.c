/* S3 and the stores that speak its protocol, from AWS's usual environment variables. */
#include <stdlib.h>

#include "base/buf.h"
#include "fetch/fetch.h"

#define SHA256_OF_NOTHING "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

static const char *region(void) {
    const char *name = td_variable("AWS_REGION", "AWS_DEFAULT_REGION");
    return name ? name : "us-east-1";
}

bool td_is_s3_url(const char *url) {
    return td_str_starts_i(td_str_of(url), "s3://");
}

char *td_s3_http_url(const char *url) {
    td_str key = td_str_of(url + strlen("s3://")), bucket = td_str_cut(&key, '/');
    td_str endpoint = td_str_of(td_variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"));
    if (td_str_ends_i(endpoint, "/")) endpoint.len--;
    const char *domain =
        td_str_starts_i(td_str_of(region()), "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
    /* AWS's certificate covers one label, so any other bucket name goes into the path. */
    bool in_host = !endpoint.len && bucket.len &&
                   strspn(bucket.ptr, "abcdefghijklmnopqrstuvwxyz0123456789-") == bucket.len;
    td_buf out = {0};
    if (endpoint.len) {
        td_buf_printf(&out, "%.*s/", TD_STR_ARG(endpoint));
    } else if (in_host) {
        td_buf_printf(&out, "https://%.*s.s3.%s.%s", TD_STR_ARG(bucket), region(), domain);
    } else {
        td_buf_printf(&out, "https://s3.%s.%s/", region(), domain);
    }
    if (!in_host) td_url_add_escaped(&out, bucket);
    while (key.len) {
        td_buf_add_char(&out, '/');
        td_url_add_escaped(&out, td_str_cut(&key, '/'));
    }
    return td_buf_cstr(&out);
}

static int by_name(const void *a, const void *b) {
    td_str first = *(const td_str *)a, second = *(const td_str *)b;
    first = td_str_cut(&first, '=');
    second = td_str_cut(&second, '=');
    int order = memcmp(first.ptr, second.ptr, TD_MIN(first.len, second.len));
    return order ? order : (first.len > second.len) - (first.len < second.len);
}

/* The signature is over the sorted query, and libcurl 7 signs it as it stands. */
static void sort_query(CURLU *url) {
    char *query = td_url_part(url, CURLUPART_QUERY, 0);
    td_str *pairs = td_calloc(strlen(query) + 1, sizeof *pairs);
    size_t count = 0;
    for (td_str rest = td_str_of(query); rest.len;) pairs[count++] = td_str_cut(&rest, '&');
    qsort(pairs, count, sizeof *pairs, by_name);
    td_buf sorted = {0};
    for (size_t i = 0; i < count; i++)
        td_buf_printf(&sorted, "%s%.*s", i ? "&" : "", TD_STR_ARG(pairs[i]));
    if (count) curl_url_set(url, CURLUPART_QUERY, td_buf_cstr(&sorted), 0);
    td_buf_fini(&sorted);
    free(pairs);
    free(query);
}

bool td_s3_sign(CURL *curl, CURLU *url, struct curl_slist **headers, bool required, td_error *err) {
    const char *id = td_variable("AWS_ACCESS_KEY_ID", NULL);
    const char *secret = td_variable("AWS_SECRET_ACCESS_KEY", NULL);
    const char *token = td_variable("AWS_SESSION_TOKEN", NULL);
    if (!id || !secret)
        return (!required && !id && !secret) ||
               td_fail(err, TD_INVALID,
                       "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for the server");
    sort_query(url);
    char *scope = td_format("aws:amz:%s:s3", region());
    CURLcode code = curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, scope);
    free(scope);
    /* Without it, libcurl would send the secret itself, as a password. */
    if (code != CURLE_OK)
        return td_fail(err, TD_INTERNAL, "This libcurl cannot sign: %s", curl_easy_strerror(code));
    curl_easy_setopt(curl, CURLOPT_USERNAME, id);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, secret);
    *headers = curl_slist_append(*headers, "x-amz-content-sha256: " SHA256_OF_NOTHING);
    if (!token) return true;
    char *header = td_format("x-amz-security-token: %s", token);
    *headers = curl_slist_append(*headers, header);
    free(header);
    return true;
}
