/* A plug-in that uses every host service. Its input x is INT32 [N], and so is its output y = x + 1,
 * unless x holds one of the orders below. Macros make the variants that must not load. */
#include <dlfcn.h>
#include <string.h>
#include <torchd/plugin.h>

#ifndef ABI
#define ABI TD_PLUGIN_ABI_MAJOR
#endif
#ifndef SIZE
#define SIZE sizeof(td_plugin)
#endif
#ifndef INPUT_TYPE
#define INPUT_TYPE TD_INT32
#endif

enum { BAD_INPUT = -1, FAIL = -2, NO_MEMORY = -3, SILENCE = -4, NO_DATA = -5, NO_SHAPE = -6 };

static td_plugin_status load(td_plugin_host *host, const td_plugin_load_args *args, void **model) {
    if (strstr(args->config_json, "refuse"))
        return host->fail(host, TD_PLUGIN_OUT_OF_MEMORY, "too big\nfor %s", args->model_name);
    if (strstr(args->config_json, "library")) {
        td_plugin_library maths = {sizeof maths, NULL, "maths", "maths", "libm.so", "libm.so.6"};
        void *library = host->open_library(host, &maths);
        if (!library) return TD_PLUGIN_FAILED;
        double (*root)(double) = (double (*)(double))dlsym(library, "sqrt");
        host->log(host, TD_PLUGIN_INFO, "the root of 81 is %g", root(81));
    }
    td_tensor_spec spec = {
        .size = sizeof spec, .name = "x", .dtype = INPUT_TYPE, .rank = 1, .shape = {TD_ANY_SIZE}};
    host->declare_input(host, &spec);
    spec.name = "y";
    host->declare_output(host, &spec);
    host->log(host, TD_PLUGIN_DEBUG, "a detail");
    host->log(host, TD_PLUGIN_INFO, "%s %s has %u threads and %s", args->model_name,
              args->model_version, args->threads, args->config_json);
    host->log(host, TD_PLUGIN_WARN, "a warning");
    host->metric(host, &(td_plugin_metric){.size = sizeof(td_plugin_metric),
                                           .type = TD_PLUGIN_GAUGE,
                                           .name = "Loaded",
                                           .value = 1});
    *model = host;
    return TD_PLUGIN_OK;
}

static td_plugin_status run(void *model, const td_plugin_run_args *args) {
    td_plugin_host *host = model;
    const int32_t *x = args->inputs[0]->data;
    int64_t rows = args->inputs[0]->shape[0];
    host->metric(host, &(td_plugin_metric){.size = sizeof(td_plugin_metric),
                                           .type = TD_PLUGIN_COUNTER,
                                           .name = "Rows",
                                           .unit = "count",
                                           .value = (double)rows,
                                           .labels = (const char *[]){"Stage", "run", NULL}});
    int32_t *y = host->allocate(host, (size_t)rows * sizeof *y);
    for (int64_t i = 0; i < rows; i++) {
        if (x[i] == BAD_INPUT) return host->fail(host, TD_PLUGIN_BAD_INPUT, "%d is bad", x[i]);
        if (x[i] == FAIL) return host->fail(host, TD_PLUGIN_FAILED, "it broke");
        if (x[i] == NO_MEMORY) return host->fail(host, TD_PLUGIN_OUT_OF_MEMORY, "it is full");
        if (x[i] == SILENCE) return TD_PLUGIN_FAILED;
        y[i] = x[i] + 1;
    }
    if (x[0] != NO_SHAPE) args->outputs[0]->shape[0] = rows;
    if (x[0] != NO_DATA) args->outputs[0]->data = y;
    return TD_PLUGIN_OK;
}

static void unload(void *model) {
    td_plugin_host *host = model;
    host->log(host, TD_PLUGIN_INFO, "unloaded");
}

const td_plugin torchd_plugin = {SIZE, ABI, "probe", load, run, unload};
