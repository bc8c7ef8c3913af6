/* torchd serve MODEL... */
#include "cli/cli.h"
#include "cli/server.h"
#include "config/secrets.h"

static bool names_something(const td_settings *s) {
    static const td_setting sources[] = {TD_S_LOAD_MODELS, TD_S_MODEL_STORE, TD_S_MODEL_SNAPSHOT,
                                         TD_S_LOAD_WORKFLOWS, TD_S_WORKFLOW_STORE};
    for (size_t i = 0; i < TD_COUNT(sources); i++)
        if (*td_text(s, sources[i])) return true;
    return false;
}

static int run(const char *command, td_invocation *in) {
    const td_settings *s = &in->settings;
    if (!td_invocation_configure_server(in)) return TD_EXIT_FAILURE;
    if (!in->positional_count && !names_something(s))
        return td_cli_usage_error("name a model to serve, as in 'torchd serve model.onnx'");
    td_secrets_leave_environment(s);
    return td_server_run(&(td_server_args){.settings = s,
                                           .command = command,
                                           .models = in->positional,
                                           .model_count = in->positional_count,
                                           .started_fd = -1});
}

int td_cli_serve(const char *command, int argc, char **argv) {
    td_invocation in;
    int status = 0;
    if (td_invocation_parse(&in, TD_DOOR_SERVE, argc, argv, &status)) status = run(command, &in);
    td_invocation_fini(&in);
    return status;
}
