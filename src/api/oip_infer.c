/* Inference by the Open Inference Protocol. Workers read its requests; here they are only skimmed,
 * for the parameters that say when and where one may run. */
#include "api/content_coding.h"
#include "api/oip.h"
#include "api/predict.h"

/* They are skimmed once for each parameter, on the loop. */
enum { MAX_PARAMETERS_BYTES = 1 << 20 };

/* The JSON that starts the body. A wrong length is the worker's to report. */
static td_str json_of(const td_exchange *x) {
    int64_t len = 0;
    bool has_length = td_str_to_int(td_str_trim(td_exchange_header(x, TD_OIP_LENGTH_HEADER)), &len);
    return has_length && len > 0 && (size_t)len < x->body.len ? (td_str){x->body.ptr, (size_t)len}
                                                              : x->body;
}

static bool mentions(td_str text, td_str word) {
    return text.len >= word.len && memmem(text.ptr, text.len, word.ptr, word.len);
}

/* Under TorchServe a handler that reads the JSON itself may mean anything by a parameter. Triton's
 * clients never give their bodies this type. */
static bool is_handlers_own(td_exchange *x, const td_model *m) {
    td_str rows = td_str_of(td_text(&m->settings, TD_S_OIP_ROWS));
    return !m->package.native && (td_str_is(rows, "document") || td_str_is(rows, "raw")) &&
           strcmp(td_text(&m->settings, TD_S_ENVELOPE), "kservev2") != 0 &&
           td_str_is(td_exchange_body_type(x), "application/json");
}

static bool read_timeout(td_str parameters, td_request *request, td_error *err) {
    td_str given = td_json_skim(parameters, "timeout");
    int64_t us = 0;
    if (td_json_skim_is_off(given)) return true;
    if (!td_str_to_int(given, &us) || us < 0)
        return td_fail(err, TD_INVALID,
                       "The parameter \"timeout\" must be a whole number of microseconds");
    if (us && (!request->timeout_us || (uint64_t)us < request->timeout_us))
        request->timeout_us = (uint64_t)us;
    return true;
}

static bool is_digits(td_str text) {
    for (size_t i = 0; i < text.len; i++)
        if (text.ptr[i] < '0' || text.ptr[i] > '9') return false;
    return true;
}

/* It goes into a header, which handlers copy into their answers and logs. */
static bool is_one_line(td_str text) {
    for (size_t i = 0; i < text.len; i++)
        if ((unsigned char)text.ptr[i] < ' ') return false;
    return td_str_trim(text).len > 0;
}

static bool put_sequence_id(td_buf *block, const char *header, td_str parameters, td_error *err) {
    json_t *text = td_json_skim_text(parameters, "sequence_id");
    td_str id = text ? td_str_of(json_string_value(text)) : td_json_skim(parameters, "sequence_id");
    bool ok = text ? is_one_line(id) : is_digits(id);
    if (ok) td_wire_put_pair(block, td_str_of(header), id);
    json_decref(text);
    return ok ||
           td_fail(err, TD_INVALID,
                   "The parameter \"sequence_id\" must be a whole number or a short line of text");
}

/* After the client's own headers, and so in their place. */
static bool add_sequence_headers(td_exchange *x, const td_settings *s, td_str parameters,
                                 td_request *request, td_error *err) {
    static const struct {
        const char *parameter;
        td_setting header;
    } marks[] = {{"sequence_start", TD_S_SEQUENCE_START_HEADER},
                 {"sequence_end", TD_S_SEQUENCE_END_HEADER}};
    td_buf block = {0};
    td_buf_add_str(&block, request->headers);
    bool ok = td_json_skim_is_off(td_json_skim(parameters, "sequence_id")) ||
              put_sequence_id(&block, td_text(s, TD_S_SEQUENCE_ID_HEADER), parameters, err);
    for (size_t i = 0; ok && i < TD_COUNT(marks); i++) {
        td_str given = td_json_skim(parameters, marks[i].parameter);
        if (td_json_skim_is_off(given)) continue;
        ok = td_str_is(given, "true") ||
             td_fail(err, TD_INVALID, "The parameter \"%s\" must be true or false",
                     marks[i].parameter);
        td_wire_put_pair(&block, td_str_of(td_text(s, marks[i].header)), TD_STR("true"));
    }
    if (block.len > request->headers.len)
        request->headers = td_arena_copy(x->arena, td_buf_str(&block));
    td_buf_fini(&block);
    return ok;
}

static bool read_parameters(td_exchange *x, const td_model *m, td_request *request, td_error *err) {
    bool own = is_handlers_own(x, m);
    if (own && !m->sched.policy.sequences.most_open) return true;
    td_str json = json_of(x);
    bool has_sequence = mentions(json, TD_STR("\"sequence_"));
    if (!has_sequence && !mentions(json, TD_STR("\"timeout\""))) return true;
    td_str parameters = td_json_skim(json, "parameters");
    if (parameters.len > MAX_PARAMETERS_BYTES)
        return td_fail(err, TD_INVALID, "\"parameters\" may have %d bytes; send data as an input",
                       MAX_PARAMETERS_BYTES);
    if (!own && !read_timeout(parameters, request, err)) return false;
    return !has_sequence || add_sequence_headers(x, &m->settings, parameters, request, err);
}

static void infer(td_exchange *x, td_request_purpose purpose) {
    td_predict_style how = {.kind = TD_KIND_OIP, .purpose = purpose};
    if (strcmp(x->method, "OPTIONS") == 0) {
        td_predict(x, how);
        return;
    }
    td_model *m = td_exchange_model(x);
    if (!m || !td_exchange_require_plain_body(x)) return;
    td_request request;
    td_error err;
    if (td_predict_read(x, m, how, &request, &err) && read_parameters(x, m, &request, &err)) {
        td_predict_submit(x, m, &request);
    } else {
        td_answer_error(x, &err);
    }
}

void td_route_infer(td_exchange *x) {
    infer(x, TD_TO_PREDICT);
}

void td_route_v2_explain(td_exchange *x) {
    infer(x, TD_TO_EXPLAIN);
}
