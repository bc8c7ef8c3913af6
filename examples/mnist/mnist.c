/* A torchd plug-in that reads handwritten digits, with a perceptron from train_mnist.py.
 *
 *     cc -O2 -shared -fPIC -I TORCHD/include mnist.c -o libmnist.so
 *
 * It only turns tensors into tensors. The server decodes images and names the likeliest digits, as
 * model-config.yaml tells it to. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <torchd/plugin.h>

#define WEIGHTS_FILE "weights.bin"

enum { SIDE = 28, PIXELS = SIDE * SIDE, HIDDEN = 48, DIGITS = 10 };

/* As the file has them: little-endian floats. */
typedef struct {
    float hidden[HIDDEN][PIXELS], hidden_bias[HIDDEN];
    float output[DIGITS][HIDDEN], output_bias[DIGITS];
} weights;

typedef struct {
    td_plugin_host *host;
    weights weights;
} mnist;

static td_plugin_status read_weights(td_plugin_host *host, weights *to) {
    FILE *file = fopen(WEIGHTS_FILE, "rb"); /* the working folder is the model's */
    if (!file)
        return host->fail(host, TD_PLUGIN_FAILED, "cannot open " WEIGHTS_FILE ": %s",
                          strerror(errno));
    int whole = fread(to, sizeof *to, 1, file) == 1 && fgetc(file) == EOF;
    fclose(file);
    if (whole) return TD_PLUGIN_OK;
    return host->fail(host, TD_PLUGIN_FAILED, WEIGHTS_FILE " must have %zu bytes", sizeof *to);
}

static td_plugin_status load(td_plugin_host *host, const td_plugin_load_args *args, void **model) {
    mnist *m = malloc(sizeof *m);
    if (!m) return host->fail(host, TD_PLUGIN_OUT_OF_MEMORY, "no memory for the weights");
    m->host = host;
    td_plugin_status status = read_weights(host, &m->weights);
    if (status != TD_PLUGIN_OK) {
        free(m);
        return status;
    }
    /* A free first dimension lets the server join requests. */
    host->declare_input(host, &(td_tensor_spec){.size = sizeof(td_tensor_spec),
                                                .name = "image",
                                                .dtype = TD_FP32,
                                                .rank = 3,
                                                .shape = {TD_ANY_SIZE, SIDE, SIDE}});
    host->declare_output(host, &(td_tensor_spec){.size = sizeof(td_tensor_spec),
                                                 .name = "scores",
                                                 .dtype = TD_FP32,
                                                 .rank = 2,
                                                 .shape = {TD_ANY_SIZE, DIGITS}});
    host->log(host, TD_PLUGIN_INFO, "%s has %zu weights", args->model_name,
              sizeof m->weights / sizeof(float));
    *model = m;
    return TD_PLUGIN_OK;
}

static float dot(const float *a, const float *b, int count) {
    float sum = 0;
    for (int i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

static void score(const weights *w, const float *image, float *scores) {
    float hidden[HIDDEN];
    for (int i = 0; i < HIDDEN; i++) {
        float sum = dot(w->hidden[i], image, PIXELS) + w->hidden_bias[i];
        hidden[i] = sum > 0 ? sum : 0;
    }
    for (int i = 0; i < DIGITS; i++)
        scores[i] = dot(w->output[i], hidden, HIDDEN) + w->output_bias[i];
}

static void count_digit(td_plugin_host *host, const float *scores) {
    int best = 0;
    for (int i = 1; i < DIGITS; i++)
        if (scores[i] > scores[best]) best = i;
    const char digit[] = {(char)('0' + best), '\0'};
    host->metric(host, &(td_plugin_metric){.size = sizeof(td_plugin_metric),
                                           .type = TD_PLUGIN_COUNTER,
                                           .name = "DigitsRead",
                                           .unit = "count",
                                           .value = 1,
                                           .labels = (const char *[]){"Digit", digit, NULL}});
}

static td_plugin_status run(void *model, const td_plugin_run_args *args) {
    const mnist *m = model;
    td_plugin_host *host = m->host;
    const float *images = args->inputs[0]->data;
    size_t rows = (size_t)args->inputs[0]->shape[0];
    for (size_t i = 0; i < rows * PIXELS; i++)
        if (!(images[i] >= 0 && images[i] <= 1))
            return host->fail(host, TD_PLUGIN_BAD_INPUT,
                              "pixels go from 0 (paper) to 1 (ink), but one is %g", images[i]);

    float *scores = host->allocate(host, rows * DIGITS * sizeof *scores);
    for (size_t row = 0; row < rows; row++) {
        score(&m->weights, images + row * PIXELS, scores + row * DIGITS);
        count_digit(host, scores + row * DIGITS);
    }
    args->outputs[0]->shape[0] = (int64_t)rows;
    args->outputs[0]->data = scores;
    return TD_PLUGIN_OK;
}

const td_plugin torchd_plugin = {.size = sizeof(td_plugin),
                                 .abi_major = TD_PLUGIN_ABI_MAJOR,
                                 .platform = "mnist_example",
                                 .load = load,
                                 .run = run,
                                 .unload = free};
