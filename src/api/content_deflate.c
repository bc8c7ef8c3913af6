/* Compresses an answer, if its client wants that. A client must also take it as it is, so that is
 * how it goes whenever compressing would cost too much or save nothing. */
#include <stdlib.h>

#include "api/content_coding.h"
#include "base/gzip.h"

/* Under the first an answer fits one packet. The second takes the loop under half a millisecond. */
enum { LEAST_BYTES = 1024, MOST_BYTES_ON_LOOP = 16 * 1024 };

typedef struct {
    td_exchange *exchange; /* NULL once its client has left */
    td_reply_sender *send;
    td_deflate_format format;
    unsigned status;
    td_buf headers, plain, packed;
} deflation;

static unsigned on_threads; /* loop thread only */

/* Of the parameters after a coding's name. Only 0, which refuses it, has no other digit. */
static bool has_weight(td_str parameters) {
    td_str_cut(&parameters, '=');
    for (size_t i = 0; i < parameters.len; i++)
        if (parameters.ptr[i] >= '1' && parameters.ptr[i] <= '9') return true;
    return parameters.len == 0;
}

/* General clients offer several codings with every request. Triton's names one, when told to. */
static bool choose_format(const td_exchange *x, td_deflate_format *format) {
    unsigned offers = 0;
    bool gzip = false, deflate = false;
    for (td_str list = td_exchange_header(x, "Accept-Encoding"); list.len;) {
        td_str item = td_str_cut(&list, ','), name = td_str_trim(td_str_cut(&item, ';'));
        if (!name.len || !has_weight(item)) continue;
        offers++;
        gzip |= td_str_is_i(name, "gzip");
        deflate |= td_str_is_i(name, "deflate");
    }
    *format = gzip ? TD_GZIP : TD_ZLIB;
    td_str when = td_str_of(td_text(x->api->settings, TD_S_COMPRESS_ANSWERS));
    return (gzip || deflate) &&
           (td_str_is(when, "offered") || (td_str_is(when, "asked") && offers == 1));
}

static bool is_encoded(td_str headers) {
    for (td_pair header; td_wire_take_pair(&headers, &header);)
        if (td_str_is_i(header.name, "Content-Encoding")) return true;
    return false;
}

static void pack(void *data) {
    deflation *job = data;
    td_deflate(td_buf_str(&job->plain), job->format, &job->packed);
}

static void finish(deflation *job) {
    bool saves = job->packed.len < job->plain.len;
    if (saves) {
        td_wire_put_pair(&job->headers, TD_STR("Content-Encoding"),
                         job->format == TD_GZIP ? TD_STR("gzip") : TD_STR("deflate"));
        td_wire_put_pair(&job->headers, TD_STR("Vary"), TD_STR("Accept-Encoding"));
    }
    if (job->exchange)
        job->send(job->exchange, &(td_reply){job->status, td_buf_str(&job->headers),
                                             td_buf_str(saves ? &job->packed : &job->plain), true});
    td_buf_fini(&job->headers);
    td_buf_fini(&job->plain);
    td_buf_fini(&job->packed);
    free(job);
}

static void on_packed(void *data) {
    on_threads--;
    finish(data);
}

static void on_left(td_exchange *x) {
    ((deflation *)x->state)->exchange = NULL;
}

void td_exchange_compress(td_exchange *x, const td_reply *reply, td_reply_sender *send) {
    enum { THREADS_PER_CPU = 2 };
    td_registry *r = x->api->registry;
    bool needs_thread = reply->body.len > MOST_BYTES_ON_LOOP;
    td_deflate_format format = TD_GZIP;
    if (reply->body.len < LEAST_BYTES || !choose_format(x, &format) || is_encoded(reply->headers) ||
        (needs_thread && on_threads >= THREADS_PER_CPU * r->host->cpus)) {
        send(x, reply);
        return;
    }
    deflation *job = td_malloc(sizeof *job);
    *job = (deflation){.exchange = x, .send = send, .format = format, .status = reply->status};
    td_buf_add_str(&job->headers, reply->headers);
    td_buf_add_str(&job->plain, reply->body);
    if (!needs_thread) {
        pack(job);
        finish(job);
        return;
    }
    td_exchange_hold(x, 2 * reply->body.len);
    x->state = job;
    x->on_left = on_left;
    on_threads++;
    td_registry_offload(r, pack, on_packed, job);
}
