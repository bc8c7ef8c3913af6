/* The parts of a compiled model: a .pt2 file's members, or a .so and the files beside it.
 *
 * Members go to files in memory, which need no disk, work where /tmp forbids execution, and leave
 * nothing behind a worker that is killed. */
#pragma once

#include <jansson.h>
#include <limits.h>
#include <stdbool.h>
#include <torchd/plugin.h>

/* A mapped file. `bytes` is NULL if the model has no such part. */
typedef struct {
    int fd;
    char *bytes;
    size_t len;
} aoti_part;

/* All zeros may be given to `_close`, and so may one that failed. */
typedef struct {
    const char *path;
    aoti_part library;
    aoti_part weights; /* if they were kept out of the library */
    char *source;      /* the library's C++, or NULL */
    json_t *metadata;  /* or NULL */
    /* Where its GPU kernels are, which CUDA loads by path; "" if it has none. */
    char kernels[PATH_MAX];
    bool kernels_are_ours;
    int kernels_lock; /* if so */
} aoti_package;

/* `path` must outlive it. */
td_plugin_status aoti_package_open(aoti_package *package, td_plugin_host *host, const char *path);
void aoti_package_close(aoti_package *package);

/* Whether the library's bytes hold `text`, such as the name of a symbol that it needs. */
bool aoti_package_mentions(const aoti_package *package, const char *text);
