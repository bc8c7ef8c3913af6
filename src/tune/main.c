/* torchd bench. Its first argument is the name that torchd was called by. */
#include <stdlib.h>

#include "base/cpus.h"
#include "cli/plan.h"
#include "trial/arguments.h"
#include "tune/advice.h"
#include "tune/sweep.h"

static const char usage[] =
    "usage: torchd bench MODEL --input FILE [--p99 MS] [FLAGS]\n"
    "\n"
    "Serves the model with several numbers of workers and threads and several batch sizes, puts\n"
    "each setup under a growing load, plots throughput against p99, and prints the best as YAML.\n"
    "It opens no port, and takes the other flags of torchd serve. Ctrl-C ends it with the results\n"
    "so far. The status is 1 if the model fails or no setup keeps to --p99.\n"
    "\n"
    "  --input FILE          The body of every request; - for standard input\n"
    "  --content-type TYPE   Its type; by default application/json for .json, else none\n"
    "  --p99 MS              The latency that 99% of requests must keep to\n"
    "  --seconds S           How long each measurement lasts, at least [2]\n"
    "  --workers N,...       The numbers to try [from 1 to one for each CPU]\n"
    "  --threads N,...       Those of threads in each worker [1, and its share of the CPUs]\n"
    "  --batch-size N,...    The batch sizes [1,4,16,64]\n"
    "\n"
    "Example: torchd bench resnet.mar --input kitten.jpg --p99 200\n";

static volatile sig_atomic_t interrupted;

static void on_signal(int number) {
    interrupted = number;
}

static int run(td_sweep *s, td_invocation *in) {
    int status = td_trial_command_open(&s->command, in);
    if (status) return status;
    /* A second one ends it at once. */
    const struct sigaction once = {.sa_handler = on_signal,
                                   .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
    sigaction(SIGINT, &once, NULL);
    sigaction(SIGTERM, &once, NULL);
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
        return td_cli_usage_error("%s", err.message);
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
    int status = 0;
    if (td_asks_for_help(argc - 2, argv + 2)) {
        fputs(usage, stdout);
    } else {
        td_sweep *s = td_calloc(1, sizeof *s);
        s->command.name = argv[1];
        s->interrupted = &interrupted;
        status = parse_and_run(s, argc - 2, argv + 2);
        td_tune_request_fini(&s->request);
        free(s);
    }
    curl_global_cleanup();
    if (interrupted) raise(interrupted);
    return status;
}
