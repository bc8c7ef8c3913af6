/* A progress bar, until the start-up models have loaded or failed. Loop thread only. */
#pragma once

#include "base/bar.h"
#include "model/registry.h"

typedef struct {
    const td_registry *registry;
    td_timer *timer;
    td_bar bar;
} td_startup_bar;

void td_startup_bar_init(td_startup_bar *b, const td_registry *registry);
void td_startup_bar_fini(td_startup_bar *b);
