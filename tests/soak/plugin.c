/* The soak's native model. handler.py says what requests and records hold. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <torchd/plugin.h>
#include <unistd.h>

enum { CRASH = 1, HANG = 2, MARK = 100, RECORD_BYTES = 256 };

static unsigned char *starts;
static volatile int32_t *record;

static void *map(const char *name, int flags, off_t bytes) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("SOAK_RECORDS"), name);
    int fd = open(path, O_RDWR | flags, 0600);
    if (fd < 0 || (bytes && ftruncate(fd, bytes) != 0)) abort();
    void *memory =
        mmap(NULL, (size_t)lseek(fd, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) abort();
    close(fd);
    return memory;
}

static td_plugin_status load(td_plugin_host *host, const td_plugin_load_args *args, void **model) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    char name[512];
    snprintf(name, sizeof name, "%s.%d.%lld%09ld", args->model_name, (int)getpid(),
             (long long)now.tv_sec, now.tv_nsec);
    starts = map("starts", 0, 0);
    record = map(name, O_CREAT, RECORD_BYTES);
    td_tensor_spec spec = {.size = sizeof spec,
                           .name = "x",
                           .dtype = TD_INT32,
                           .rank = 2,
                           .shape = {TD_ANY_SIZE, TD_ANY_SIZE}};
    host->declare_input(host, &spec);
    spec.name = "y";
    host->declare_output(host, &spec);
    if (args->batch_size == 1) host->forbid_joining(host, "it counts its runs");
    *model = host;
    return TD_PLUGIN_OK;
}

static td_plugin_status run(void *model, const td_plugin_run_args *args) {
    td_plugin_host *host = model;
    const td_tensor *input = args->inputs[0];
    const int32_t *x = input->data;
    size_t rows = (size_t)input->shape[0], width = (size_t)input->shape[1];
    int32_t *y = host->allocate(host, rows * width * sizeof *y);
    memcpy(y, x, rows * width * sizeof *y);
    args->outputs[0]->shape[0] = input->shape[0];
    args->outputs[0]->shape[1] = input->shape[1];
    args->outputs[0]->data = y;
    if (width < 2) return TD_PLUGIN_OK; /* the warm-up */
    for (size_t row = 0; row < rows; row++) record[row] = x[row * width];
    record[rows] = 0;
    for (size_t at = 0; at < rows * width; at += width) starts[x[at]]++;
    for (size_t at = 0; at < rows * width; at += width) {
        if (x[at + 1] == CRASH) raise(SIGKILL);
        if (x[at + 1] == HANG) sleep(3600);
        y[at + 1] = MARK;
    }
    return TD_PLUGIN_OK;
}

const td_plugin torchd_plugin = {sizeof(td_plugin), TD_PLUGIN_ABI_MAJOR, "soak", load, run, NULL};
