#include "check/model.h"

#include <stdlib.h>

#include "base/bar.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/protocol.h"
#include "base/random.h"
#include "base/url.h"
#include "check/compare.h"
#include "check/differences.h"
#include "cli/plan_workflows.h"
#include "model/prepare.h"
#include "trial/input.h"
#include "trial/interrupt.h"
#include "trial/trial.h"

enum { BRIEF_BODY_BYTES = 400, MAX_MADE_UP_NUMBERS = 1 << 22 };

typedef struct {
    td_check *check;
    td_trial trial;
    char *route; /* /predictions/NAME/VERSION, or /wfpredict/NAME */
    /* Header lines, or NULL: a stateful model's inputs are one sequence, on both servers. */
    char *sequence_id, *sequence_start;
} subject;

static void note_differences(td_check *c, const td_load_args *model) {
    td_settings settings;
    td_package package;
    td_error ignored; /* the trial meets the same faults and warnings */
    if (td_prepare_to_look(model, c->model_settings, &package, &settings, &ignored))
        td_note_model_differences(&c->command.report, &package, &settings);
    td_report_log(&c->command.report, TD_SHOW_NOTHING);
    td_package_fini(&package);
    td_settings_fini(&settings);
}

static void compare(subject *s, td_call call, const td_answer *ours) {
    const td_check_request *q = &s->check->request;
    td_report *r = &s->check->command.report;
    td_str base = td_str_of(q->against);
    while (td_str_ends_i(base, "/")) base.len--;
    bool has_route = strstr(q->against, "/predictions/") || strstr(q->against, "/wfpredict/");
    char *url = td_format("%.*s%s", TD_STR_ARG(base), has_route ? "" : s->route);
    call.url = url;
    call.key = q->against_key;
    td_answer theirs;
    td_error err;
    if (!td_call_make(&call, &theirs, &err)) {
        td_report_failure(r, "the other server gave no answer: %s", err.message);
    } else if (theirs.status != ours->status) {
        td_report_failure(r, "the other server answers %u", theirs.status);
        td_report_body(r, td_buf_str(&theirs.body), BRIEF_BODY_BYTES);
        if (strstr(td_buf_cstr(&theirs.body), "InvalidKeyException"))
            td_report_line(r, "Put its inference key in TORCHD_AGAINST_KEY");
    } else if (ours->status >= 400) {
        td_report_line(r, "the other server answers %u too", theirs.status);
    } else if (!td_bodies_agree(td_buf_str(&ours->body), td_buf_str(&theirs.body), q->tolerance,
                                &err)) {
        td_report_failure(r, "the other server's answer differs %s", err.message);
        td_report_body(r, td_buf_str(&theirs.body), BRIEF_BODY_BYTES);
    } else {
        td_report_line(r, "the other server's answer is the same");
    }
    td_buf_fini(&theirs.body);
    free(url);
}

/* Whether it was answered well. A failure counts only for an input of the user's. */
static bool send_input(subject *s, const char *name, td_str body, const char *type, bool counts) {
    td_check *c = s->check;
    td_call call = {.url = s->route,
                    .post = true,
                    .body = body,
                    .content_type = type,
                    .headers = {s->sequence_id, s->sequence_start}};
    td_answer answer;
    td_error err;
    bool whole = td_trial_call(&s->trial, call, &answer, &err), ok = whole && answer.status < 400;
    if (td_interrupted()) {
        td_buf_fini(&answer.body);
        return true;
    }
    if (whole) td_fail(&err, TD_OK, "%u in %.0f ms", answer.status, answer.ms);
    (ok || !counts ? td_report_line : td_report_failure)(&c->command.report, "%s: %s", name,
                                                         err.message);
    td_report_body(&c->command.report, td_buf_str(&answer.body),
                   c->in_detail || !ok ? SIZE_MAX : BRIEF_BODY_BYTES);
    if (whole && c->request.against) compare(s, call, &answer);
    td_buf_fini(&answer.body);
    free(s->sequence_start);
    s->sequence_start = NULL;
    return ok;
}

static void add_zeros(td_buf *out, const json_t *spec, size_t depth) {
    const json_t *shape = json_object_get(spec, "shape");
    if (depth == json_array_size(shape)) {
        td_str type = td_str_of(td_json_get_text(spec, "datatype"));
        td_buf_printf(out, td_str_is(type, "BYTES")  ? "\"\""
                           : td_str_is(type, "BOOL") ? "false"
                                                     : "0");
        return;
    }
    json_int_t size = json_integer_value(json_array_get(shape, depth));
    td_buf_add_char(out, '[');
    for (json_int_t i = 0; i < (size < 0 ? 1 : size) && out->len < MAX_MADE_UP_NUMBERS; i++) {
        if (i) td_buf_add_char(out, ',');
        add_zeros(out, spec, depth + 1);
    }
    td_buf_add_char(out, ']');
}

/* Zeros where the model says what it takes, and else nothing. */
static void send_made_up_input(subject *s, const char *escaped_name) {
    char *path = td_format("/v2/models/%s", escaped_name);
    json_t *metadata = td_trial_get(&s->trial, path), *spec = NULL;
    td_buf body = {0};
    size_t i = 0;
    json_array_foreach(json_object_get(metadata, "inputs"), i, spec) {
        td_buf_add_char(&body, i ? ',' : '{');
        td_json_write(&body, json_object_get(spec, "name"), 0);
        td_buf_add_char(&body, ':');
        add_zeros(&body, spec, 0);
    }
    if (body.len) td_buf_add_char(&body, '}');
    if (!send_input(s, body.len ? "zeros" : "an empty request", td_buf_str(&body), NULL, false))
        td_report_line(&s->check->command.report,
                       "That may be the request's fault: give one with --input");
    td_buf_fini(&body);
    json_decref(metadata);
    free(path);
}

/* As JSON, which can keep the answer short. */
static bool send_made_up_text(subject *s, const json_t *language) {
    bool embeds = json_object_get(language, "embeddingSize");
    td_str body = embeds ? TD_STR("{\"input\": \"Once upon a time\"}")
                         : TD_STR("{\"prompt\": \"Once upon a time\", \"temperature\": 0}");
    return send_input(s, "'Once upon a time'", body, "application/json", true);
}

static void open_sequence(subject *s, const td_settings *settings) {
    char uuid[TD_UUID_CHARS + 1];
    td_random_uuid(uuid);
    s->sequence_id = td_format("%s: " TD_SEQUENCE_ID_PREFIX "%s",
                               td_text(settings, TD_S_SEQUENCE_ID_HEADER), uuid);
    s->sequence_start = td_format("%s: true", td_text(settings, TD_S_SEQUENCE_START_HEADER));
}

/* These tell whether all were answered well. */
static bool send_given_inputs(subject *s, const char *name) {
    td_check *c = s->check;
    bool ok = true;
    for (size_t i = 0; i < c->request.input_count; i++) {
        td_check_input *input = &c->request.inputs[i];
        if (input->model && strcmp(input->model, name) != 0) continue;
        input->sent = true;
        ok &= send_input(s, input->path, td_buf_str(&input->body),
                         td_input_type(c->request.content_type, input->path), true);
    }
    return ok;
}

static bool send_to_workflow(subject *s) {
    json_t *list = td_trial_get(&s->trial, "/workflows");
    const json_t *listed = json_array_get(json_object_get(list, "workflows"), 0);
    const char *name = td_str_of(td_json_get_text(listed, "workflowName")).ptr;
    char *escaped = td_url_segment(name);
    s->route = td_format("/wfpredict/%s", escaped);
    td_report_line(&s->check->command.report, "loads as %s", name);
    bool ok = send_given_inputs(s, name);
    free(s->route);
    free(escaped);
    json_decref(list);
    return ok;
}

static bool send_inputs(subject *s, const td_settings *settings) {
    td_check *c = s->check;
    json_t *description = td_trial_describe(&s->trial);
    const char *name = td_str_of(td_json_get_text(description, "modelName")).ptr;
    const char *version = td_str_of(td_json_get_text(description, "modelVersion")).ptr;
    char *escaped = td_url_segment(name);
    s->route = td_trial_route(description);
    td_report_line(&c->command.report, "loads as %s %s (%s)", name, version,
                   td_str_of(td_json_get_text(description, "runtime")).ptr);
    if (json_is_true(json_object_get(description, "stateful"))) open_sequence(s, settings);

    bool ok = send_given_inputs(s, name);
    const json_t *language = json_object_get(description, "language");
    bool makes_up = c->in_detail && !c->request.input_count;
    if (makes_up && language) ok = send_made_up_text(s, language);
    if (makes_up && !language) send_made_up_input(s, escaped);
    char *texts[] = {escaped, s->route, s->sequence_id, s->sequence_start};
    for (size_t i = 0; i < TD_COUNT(texts); i++) free(texts[i]);
    json_decref(description);
    return ok;
}

void td_check_model(void *check, const td_load_args *model) {
    if (td_interrupted()) return;
    td_check *c = check;
    bool is_workflow = td_names_workflow(model);
    ++*(is_workflow ? &c->workflows : &c->models);
    td_report_log(&c->command.report, TD_SHOW_WARNINGS);
    char *shown = td_hide_url_secrets(model->location);
    td_report_heading(&c->command.report, "%s %s", is_workflow ? "Workflow" : "Model", shown);
    td_bar bar = {0};
    td_bar_begin(&bar, TD_BAR_STEPS, "Checking %.*s", TD_STR_ARG(td_base_name(shown)));
    free(shown);
    if (c->migrating && !is_workflow && !td_is_url(model->location)) note_differences(c, model);

    subject s = {.check = c};
    static const td_imposed alone[] = {{TD_S_WORKERS, "1"}, {TD_S_MAX_BATCH_DELAY, "0"}};
    bool loaded = td_trial_start(&s.trial, &c->command, model, alone, TD_COUNT(alone));
    if (!loaded) td_report_failure(&c->command.report, "it does not load");
    bool well = loaded && (is_workflow ? send_to_workflow(&s) : send_inputs(&s, model->settings));
    td_trial_stop(&s.trial);
    td_bar_end(&bar);
    if (td_interrupted()) return;
    td_report_log(&c->command.report, c->in_detail || !well ? TD_SHOW_MODEL : TD_SHOW_WARNINGS);
}
