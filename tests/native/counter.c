/* A plug-in that answers how often it has run, and logs each input's shape. It refuses zeros if its
 * YAML has the word picky. */
#include <string.h>
#include <torchd/plugin.h>

static int picky;
static int32_t runs;

static td_plugin_status load(td_plugin_host *host, const td_plugin_load_args *args, void **model) {
    picky = strstr(args->config_json, "picky") != NULL;
    if (strstr(args->config_json, "effects")) host->forbid_joining(host, "it counts");
    td_tensor_spec spec = {
        .size = sizeof spec, .name = "x", .dtype = TD_FP32, .rank = 2, .shape = {TD_ANY_SIZE, 2}};
    if (strstr(args->config_json, "open")) spec.rank = TD_ANY_RANK;
    host->declare_input(host, &spec);
    spec = (td_tensor_spec){.size = sizeof spec, .name = "runs", .dtype = TD_INT32};
    host->declare_output(host, &spec);
    *model = host;
    return TD_PLUGIN_OK;
}

static td_plugin_status run(void *model, const td_plugin_run_args *args) {
    td_plugin_host *host = model;
    const td_tensor *x = args->inputs[0];
    runs++;
    host->log(host, TD_PLUGIN_INFO, "a run on %d dimensions, the last of %d", x->rank,
              (int)x->shape[x->rank - 1]);
    host->metric(host,
                 &(td_plugin_metric){.size = sizeof(td_plugin_metric), .name = "Runs", .value = 1});
    if (picky && *(const float *)x->data == 0) return host->fail(host, TD_PLUGIN_FAILED, "zeros!");
    args->outputs[0]->data = &runs;
    return TD_PLUGIN_OK;
}

const td_plugin torchd_plugin = {
    sizeof(td_plugin), TD_PLUGIN_ABI_MAJOR, "counter", load, run, NULL};
