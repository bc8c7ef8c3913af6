/* Which GPU each worker is told to use. As in TorchServe, every GPU stays visible to it, unless it
 * is to have several to itself. */
#pragma once

#include "config/settings.h"

enum { TD_NO_GPU = -1, TD_MAX_GPUS = 256 };

typedef struct {
    unsigned count;
    unsigned turn; /* among models that name no devices */
} td_gpus;

/* One model's share. All zeros runs on the CPU. */
typedef struct {
    bool on_gpu;
    bool required, missing;
    unsigned char ids[TD_MAX_GPUS];
    unsigned id_count, turn;
    unsigned usable;     /* those named, or else all */
    unsigned per_worker; /* 0 unless each worker sees only its own */
} td_gpu_choice;

/* May block, for at most 30 s: call it before the loop runs. `smi` is nvidia-smi's path, or NULL.
 */
void td_gpus_init(td_gpus *g, const td_settings *settings, const char *smi);
/* A device that is asked for and is not there is a warning if `lenient`, as in TorchServe, and
 * otherwise sets `missing`. */
void td_gpus_choose(const td_gpus *g, td_gpu_choice *choice, const td_settings *settings,
                    unsigned per_worker, const char *model_name, bool lenient);
/* For a new worker. */
int td_gpus_assign(td_gpus *g, td_gpu_choice *choice);
unsigned td_gpus_most_workers(const td_gpu_choice *choice);
/* A new string: CUDA_VISIBLE_DEVICES for the model's worker at `place`; NULL to leave it as it is.
 */
char *td_gpus_visible_to(const td_gpu_choice *choice, unsigned place);
