/* torchd check. A program of its own, so that the server never loads libcurl. Its first argument is
 * the name that torchd was called by. */
#include <curl/curl.h>

#include "base/fs.h"
#include "check/differences.h"
#include "check/model.h"
#include "cli/cli.h"
#include "cli/plan_workflows.h"
#include "cli/ports.h"
#include "config/sources.h"
#include "trial/interrupt.h"

/* TorchServe's defaults wherever the user is evidently moving from it. */
static bool choose_door(td_invocation *in, td_check *c, int argc, char **argv, int *status) {
    if (!td_invocation_parse(in, TD_DOOR_TORCHSERVE, argc, argv, status)) return false;
    const td_settings *s = &in->settings;
    c->in_detail = in->positional_count > 0;
    c->migrating = !c->in_detail || c->request.against || *td_text(s, TD_S_MODEL_STORE) ||
                   *td_text(s, TD_S_CONFIG_FILE);
    if (!c->migrating) td_settings_change_door(&in->settings, in->door = TD_DOOR_SERVE);
    return true;
}

static void check_start_up_model(void *check, const td_load_args *model) {
    td_check *c = check;
    td_str file = td_base_name(model->location);
    json_object_setn_new_nocheck(c->start_up_files, file.ptr, file.len, json_true());
    td_check_model(c, model);
}

static void check_other_model(void *check, const td_load_args *model) {
    td_check *c = check;
    td_str file = td_base_name(model->location);
    if (!json_object_getn(c->start_up_files, file.ptr, file.len)) td_check_model(c, model);
}

static bool check_models(td_check *c, td_invocation *in, td_error *err) {
    td_settings *s = &in->settings;
    c->model_settings = td_settings_models_json(s, err);
    if (!c->model_settings) return false;
    if (c->in_detail) return td_trial_plan(in, "", td_check_model, c, err);
    const char *workflows = td_text(s, TD_S_LOAD_WORKFLOWS);
    bool names_models = td_source_of(s, TD_S_LOAD_MODELS) == TD_FROM_FLAG;
    bool names_workflows = td_source_of(s, TD_S_LOAD_WORKFLOWS) == TD_FROM_FLAG;
    if (names_models || names_workflows)
        return (!names_models || td_trial_plan(in, NULL, td_check_model, c, err)) &&
               (!names_workflows || td_plan_workflows(s, workflows, td_check_model, c, err));
    /* Those of a start, with its names and settings; then the rest, which clients can register. */
    return td_plan_models(s, NULL, 0, check_start_up_model, c, err) &&
           td_trial_plan(in, "all", check_other_model, c, err) &&
           td_plan_workflows(s, workflows, check_start_up_model, c, err) &&
           td_plan_workflows(s, "all", check_other_model, c, err);
}

static int run(td_check *c, td_invocation *in) {
    td_report *r = &c->command.report;
    int status = td_trial_command_open(&c->command, in);
    if (status) return status;
    if (!c->in_detail && !*td_text(&in->settings, TD_S_MODEL_STORE))
        return td_cli_usage_error("name a model to check, or a --model-store");
    if (c->migrating) {
        const char *file = in->settings.file.path;
        td_report_heading(r, "Configuration %s", file ? file : "with no file");
        td_note_server_differences(r, &in->settings);
    }
    td_error err;
    /* The trials use neither these addresses nor TLS. */
    if (!c->in_detail && !td_ports_check(&in->settings, &err))
        td_report_failure(r, "the server would not start: %s", err.message);
    c->start_up_files = json_object();
    if (!check_models(c, in, &err)) td_report_failure(r, "%s", err.message);
    td_report_log(r, TD_SHOW_WARNINGS);
    json_decref(c->model_settings);
    json_decref(c->start_up_files);
    for (size_t i = 0; i < c->request.input_count; i++) {
        const td_check_input *input = &c->request.inputs[i];
        if (input->model && !input->sent)
            td_report_failure(r, "%s was not sent: no model %s has loaded", input->path,
                              input->model);
    }
    if (c->migrating && !td_interrupted())
        td_report_heading(r,
                          "Models: %u. Workflows: %u. Failures: %u. Differences and warnings: %u. "
                          "The migration guide lists what else differs for every model.",
                          c->models, c->workflows, r->failures, r->differences);
    return r->failures ? TD_EXIT_FAILURE : 0;
}

int main(int argc, char **argv) {
    if (argc < 2 || !td_trial_prepare_process()) return TD_EXIT_USAGE;
    td_cli_enter(TD_COMMAND_CHECK);
    td_check c = {.command.name = argv[1]};
    td_invocation in = {0};
    td_error err;
    int status = 0;
    argc -= 2;
    if (!td_check_request_init(&c.request, &argc, argv + 2, &err)) {
        status = td_cli_report(&err);
    } else if (choose_door(&in, &c, argc, argv + 2, &status)) {
        status = td_trial_command_close(&c.command, run(&c, &in));
    }
    td_invocation_fini(&in);
    td_check_request_fini(&c.request);
    curl_global_cleanup();
    td_interrupt_pass_on();
    return status;
}
