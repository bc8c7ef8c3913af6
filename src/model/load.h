/* Registration: from a location to a model with workers. Loop thread only. */
#pragma once

#include "model/registry.h"

typedef struct td_load td_load;

/* What a snapshot says of a model besides its settings. All zeros for any other model. */
typedef struct {
    json_t *entry; /* as it stands there */
    const char *name, *version;
    const char *url;  /* the one to show, if the location is only a copy or a base name */
    const char *copy; /* a file in the store, which stands in if the download fails */
    bool by_api;      /* it is held to the rules for a client's location */
    bool only_there;  /* the operator does not name it as a start-up model too */
    bool dispensable; /* the server is ready without it */
    bool scaled;
    unsigned min_workers, max_workers; /* if so */
} td_restored;

/* A workflow reports its nodes' failures itself. */
typedef enum {
    TD_NO_NODE,
    TD_MODEL_NODE,
    TD_FUNCTION_NODE, /* its location is the workflow's own folder */
} td_node_kind;

typedef struct {
    const char *location;
    const char *name, *handler, *runtime; /* beat the manifest; NULL if not given */
    const td_settings *settings;          /* the server's, with the registration's own laid over */
    bool sign;                            /* s3_sse_kms */
    /* The operator named it, so it may lie anywhere. Such models are added in the order given,
     * because the first version of a name becomes its default. */
    bool at_startup;
    td_restored restored;
    td_node_kind node;
    bool is_workflow; /* only in a start's plan, which hands it to the workflows instead */
    /* If its name and version are taken, it loads beside that model, and takes its place once its
     * workers are ready. This needs `wait`. */
    bool replace;
    /* With `replace`: a start-up model's files have changed, and this is its version until now. */
    const char *reloaded_version;
    /* Report only when the workers have loaded. After start-up, their failure undoes it all. */
    bool wait;
    /* Called once, later, with a model or an error. */
    void (*done)(void *data, td_model *model, const td_error *err);
    void *data;
} td_load_args;

static inline bool td_load_is_trusted(const td_load_args *args) {
    return (args->at_startup && !args->restored.by_api) || args->reloaded_version ||
           args->node == TD_FUNCTION_NODE;
}

/* Copies the arguments. The result is valid until `done` is called. */
td_load *td_load_start(td_registry *r, const td_load_args *args);
/* The registration goes on, but `done` is not called. */
void td_load_detach(td_load *load);
/* For a node: the same, but one whose model is not added yet is given up. Not from inside any
 * load's `done`. */
void td_load_cancel(td_load *load);

/* The rest is for the registry. */
/* Fails those whose files are not open yet. */
void td_load_stop_all(td_registry *r);
/* Whether one whose files are not open yet has this URL, as it is shown. */
bool td_load_wants_url(const td_registry *r, const char *url);
/* Adds to a snapshot's {name: {version: entry}} those that are still being restored. */
void td_load_add_unopened(const td_registry *r, json_t *models);
