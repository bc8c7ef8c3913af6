/* torchd bench. Its first argument is the name that torchd was called by. */
#include <stdlib.h>

#include "base/cpus.h"
#include "cli/plan.h"
#include "trial/interrupt.h"
#include "tune/advice.h"
#include "tune/sweep.h"

static int run(td_sweep *s, td_invocation *in) {
    int status = td_trial_command_open(&s->command, in);
    if (status) return status;
    td_error err;
    if (!td_trial_plan(in, "", td_sweep_model, s, &err)) return td_cli_fail("%s", err.message);
    bool found = s->point_count &&
                 td_tune_advise(&s->command.report, s->points, s->point_count, s->request.p99_ms);
    return found ? 0 : TD_EXIT_FAILURE;
}

static int parse_and_run(td_sweep *s, int argc, char **argv) {
    td_error err;
    if (!td_tune_request_init(&s->request, &argc, argv, &err) ||
        !td_tune_plan(&s->request, td_cpu_count(), s->setups, &s->setup_count, &err))
        return td_cli_report(&err);
    td_invocation in;
    int status = 0;
    if (td_invocation_parse(&in, TD_DOOR_SERVE, argc, argv, &status))
        status = in.positional_count == 1
                     ? td_trial_command_close(&s->command, run(s, &in))
                     : td_cli_usage_error(
                           "name one model, as in 'torchd bench model.onnx --input FILE'");
    td_invocation_fini(&in);
    return status;
}

int main(int argc, char **argv) {
    if (argc < 2 || !td_trial_prepare_process()) return TD_EXIT_USAGE;
    td_cli_enter(TD_COMMAND_BENCH);
    td_sweep *s = td_calloc(1, sizeof *s);
    s->command.name = argv[1];
    int status = parse_and_run(s, argc - 2, argv + 2);
    td_tune_request_fini(&s->request);
    free(s);
    curl_global_cleanup();
    td_interrupt_pass_on();
    return status;
}
