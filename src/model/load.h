/* Registration: from a location to a model with workers. The files are opened on another thread.
 * Loop thread only. */
#pragma once

#include "model/registry.h"

typedef struct td_load td_load;

typedef struct {
    const char *location;
    const char *name, *handler, *runtime; /* beat the manifest; NULL if not given */
    const td_settings *settings;          /* the server's, with the registration's own laid over */
    /* The operator named it, so it may lie anywhere. Such models are added in the order given,
     * because the first version of a name becomes its default. */
    bool at_startup;
    /* Report only when the workers have loaded. After start-up, their failure undoes it all. */
    bool wait;
    /* Called once, later, with a model or an error. */
    void (*done)(void *data, td_model *model, const td_error *err);
    void *data;
} td_load_args;

/* Copies the arguments. The result is valid until `done` is called. */
td_load *td_load_start(td_registry *r, const td_load_args *args);
/* The registration goes on, but `done` is not called. */
void td_load_detach(td_load *load);
/* Fails those whose files are not open yet. */
void td_load_stop_all(td_registry *r);
