/* torchd predict */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/bar.h"
#include "base/fs.h"
#include "base/json.h"
#include "cli/cli.h"
#include "remote/commands.h"
#include "remote/output.h"
#include "remote/session.h"
#include "trial/input.h"

static const struct {
    const char *suffix, *type;
} types[] = {
    {".json", "application/json"}, {".txt", "text/plain"},  {".csv", "text/csv"},
    {".jpg", "image/jpeg"},        {".jpeg", "image/jpeg"}, {".png", "image/png"},
    {".webp", "image/webp"},       {".wav", "audio/wav"},   {".npy", "application/x-npy"},
};

typedef struct {
    const char *model, *file; /* the second is NULL with --data */
    td_buf body;
    td_output output;
    td_bar bar;
    uint64_t answer_bytes;
} prediction;

static const char *guess_type(const char *file, td_str body) {
    for (size_t i = 0; i < TD_COUNT(types); i++)
        if (td_str_ends_i(td_str_of(file), types[i].suffix)) return types[i].type;
    if (!td_str_is_utf8(body) || memchr(body.ptr, '\0', body.len))
        return "application/octet-stream";
    /* A word such as `true` or `42` is more likely meant as text. */
    td_str text = td_str_trim(td_str_skip_bom(body));
    json_error_t ignored;
    bool is_json =
        (td_str_starts_i(text, "{") || td_str_starts_i(text, "[")) && td_json_check(text, &ignored);
    return is_json ? "application/json" : "text/plain";
}

static bool check_arguments(prediction *p, const td_arguments *a, td_error *err) {
    const char *data = a->values[TD_PREDICT_DATA].text;
    const char *type = a->values[TD_PREDICT_CONTENT_TYPE].text;
    const char *output = a->values[TD_PREDICT_OUTPUT].text;
    if (!*p->model || strchr(p->model, '/'))
        return td_fail(err, TD_INVALID,
                       "MODEL is a name that 'torchd models' lists, and not a path; a server goes "
                       "in --url, and a version in --version");
    if (data && p->file) return td_fail(err, TD_INVALID, "give a FILE or --data, not both");
    if (data && data[0] == '@' && td_is_file(data + 1))
        return td_fail(err, TD_INVALID, "to send the file %s, name it with no --data and no @",
                       data + 1);
    if (!data && !p->file && isatty(STDIN_FILENO))
        return td_fail(err, TD_INVALID, "give the request as a FILE, as --data TEXT, or by a pipe");
    if (output && !*output) return td_fail(err, TD_INVALID, "--output needs a file's name");
    if (!data && !p->file) p->file = "-";
    return !type || td_input_check_type(type, err);
}

static bool read_body(prediction *p, const char *data, td_error *err) {
    td_buf_add_str(&p->body, td_str_of(data));
    return data || td_input_read(p->file, &p->body, err) ||
           (access(p->file, F_OK) != 0 &&
            td_fail(err, err->code, "%s. To send that as text, put --data before it",
                    err->message));
}

static bool receive(void *data, td_str piece, td_error *err) {
    prediction *p = data;
    if (p->output.path) {
        td_bar_set(&p->bar, p->answer_bytes += piece.len, 0);
    } else {
        td_bar_end(&p->bar);
    }
    return td_output_write(&p->output, piece, err);
}

static bool call(prediction *p, const td_target *target, const td_arguments *a, td_error *err) {
    const char *given_type = a->values[TD_PREDICT_CONTENT_TYPE].text;
    td_str body = td_buf_str(&p->body);
    char *name = td_url_segment(p->model);
    char *version = td_url_segment(td_str_of(a->values[TD_PREDICT_VERSION].text).ptr);
    char *path = td_format("/predictions/%s%s%s", name, *version ? "/" : "", version);
    td_bar_begin(&p->bar, TD_BAR_BYTES, "Waiting for %s", p->model);
    td_session session;
    bool ok = td_session_init(&session, target, &body,
                              given_type ? given_type : guess_type(p->file, body), err) &&
              td_session_call(&session, path, receive, p, err);
    td_session_fini(&session);
    td_bar_end(&p->bar);
    free(path);
    free(version);
    free(name);
    return ok;
}

int td_remote_predict(const td_arguments *a) {
    prediction p = {.model = a->operands[0].text, .file = a->operands[1].text};
    td_target target = {0};
    td_error err;
    bool ok = check_arguments(&p, a, &err) && td_target_init(&target, &td_inference_api, a, &err) &&
              read_body(&p, a->values[TD_PREDICT_DATA].text, &err) &&
              td_output_open(&p.output, a->values[TD_PREDICT_OUTPUT].text, &err) &&
              call(&p, &target, a, &err) && td_output_complete(&p.output, &err);
    td_output_fini(&p.output);
    td_buf_fini(&p.body);
    td_target_fini(&target);
    if (ok) return 0;
    if (err.code == TD_WITHDRAWN) raise(SIGPIPE); /* libcurl ignores it while it works */
    if (err.code == TD_NO_MODEL)
        return td_cli_fail("%s\n'torchd models' lists the models and versions.", err.message);
    return td_cli_report(&err);
}
