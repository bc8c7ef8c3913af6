/* Which GPU each worker is told to use. Every GPU stays visible to every worker, as in TorchServe.
 */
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
    unsigned char ids[TD_MAX_GPUS];
    unsigned id_count, turn;
} td_gpu_choice;

/* May block, for at most 30 s: call it before the loop runs. `smi` is nvidia-smi's path, or NULL.
 */
void td_gpus_init(td_gpus *g, const td_settings *settings, const char *smi);
/* Warns of each device setting that cannot be followed. */
void td_gpus_choose(const td_gpus *g, td_gpu_choice *choice, const td_settings *settings,
                    const char *model_name);
/* For a new worker. */
int td_gpus_assign(td_gpus *g, td_gpu_choice *choice);
