/* A compiled model's library, loaded: the AOTInductorModelContainer* entries that it exports. */
#pragma once

#include "package.h"
#include "shim.h"

/* All zeros may be given to `_close`, and so may one that failed. */
typedef struct {
    const aoti_shim *shim;
    void *handle;
    bool checks_inputs, has_run;
    size_t input_count, output_count;
    const char *input_tree, *output_tree; /* how the model nests them, as JSON; or NULL */

    int32_t (*CreateWithDevice)(void **, size_t models, const char *device, const char *kernels);
    int32_t (*Delete)(void *);
    int32_t (*GetNumInputs)(void *, size_t *);
    int32_t (*GetNumOutputs)(void *, size_t *);
    int32_t (*GetNumConstants)(void *, size_t *);
    int32_t (*GetCallSpec)(void *, const char **inputs, const char **outputs);
    int32_t (*Run)(void *, aoti_tensor **inputs, size_t, aoti_tensor **outputs, size_t,
                   void *stream, void *proxy_executor);
    int32_t (*last_error)(const char **); /* NULL in older releases, which only log it */
} aoti_container;

/* The variable that has a library check its inputs. Each library reads it once, as it first runs.
 */
#define AOTI_CHECK_VARIABLE "AOTI_RUNTIME_CHECK_INPUTS"

/* With `apart`, it loads a copy that shares no state with one loaded before. */
td_plugin_status aoti_container_open(aoti_container *container, const aoti_shim *shim,
                                     const aoti_package *package, bool apart);
void aoti_container_close(aoti_container *container);
/* Releases the inputs. */
td_plugin_status aoti_container_run(aoti_container *container, aoti_tensor **inputs,
                                    aoti_tensor **outputs);
/* Whether the run that just failed may have been refused for having too few rows. */
bool aoti_container_may_want_rows(const aoti_container *container);
