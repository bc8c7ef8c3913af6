/* Every workflow of the server. Loop thread only.
 *
 * A workflow W claims the model name W__NODE for each of its nodes, and registers a model there.
 * Requests find nodes by those names, so a node can be scaled or replaced as any model can.
 * Code outside this folder may read the fields, and changes them only through the functions. */
#pragma once

#include "model/load.h"
#include "workflow/bundle.h"
#include "workflow/meters.h"

typedef struct td_workflow td_workflow;
typedef struct td_workflow_waiter td_workflow_waiter;

typedef struct td_workflows {
    td_registry *registry;
    td_link list;     /* those that own a name are sorted by it */
    td_link to_merge; /* runs whose answers wait for a thread */
    unsigned merging;
} td_workflows;

typedef enum {
    TD_WORKFLOW_OPENING,  /* its name may not be known yet */
    TD_WORKFLOW_LOADING,  /* its nodes are; requests wait */
    TD_WORKFLOW_SERVING,  /* each node has loaded, or at start-up has failed and is tried again */
    TD_WORKFLOW_DRAINING, /* it takes no more requests, and keeps its nodes for those that it has */
    TD_WORKFLOW_CLOSING,  /* its nodes and files are going */
} td_workflow_phase;

/* Is called once, later: with an error, or else NULL. */
typedef void td_workflow_done(td_workflow_waiter *waiter, const td_workflow *w,
                              const td_error *err);

struct td_workflow_waiter {
    td_link link; /* remove it to stop waiting */
    td_workflow_done *done;
};

typedef struct {
    td_workflow *workflow;
    char *model_name; /* NULL until it is claimed */
    td_load *load;    /* while it loads */
} td_node;

struct td_workflow {
    td_link link;
    td_workflows *all;
    td_registry *registry;
    td_workflow_phase phase;
    char *name;     /* NULL until it is given, or read from the manifest */
    char *url;      /* as it may be shown */
    bool owns_name; /* no other workflow can take it */
    bool at_startup, sign;
    td_settings settings;
    struct td_opening *opening; /* until it has ended, and `bundle` is its own till then */
    td_bundle bundle;
    td_node nodes[TD_MAX_NODES];
    td_workflow_meters meters;

    td_link runs;
    unsigned run_count;
    td_link registering, unregistering; /* waiters */
    td_error failure;                   /* why it is not registered; it owns its `detail` */
    uint64_t drain_until_us;
    td_timer *drain_timer;
    td_task review;
    unsigned leaving; /* models, or at last its files, that have not gone yet */
};

typedef struct {
    const char *location;
    const char *name;            /* beats the manifest; or NULL */
    const td_settings *settings; /* the server's, with the registration's own laid over */
    bool sign;                   /* s3_sse_kms, for its own URL and its models' */
    /* The operator named it, so it and its models may lie anywhere. */
    bool at_startup;
} td_workflow_args;

void td_workflows_init(td_workflows *all, td_registry *registry);
/* Before the registry's. Accepted requests have `drain_us` to finish. May be called again. */
void td_workflows_stop(td_workflows *all, uint64_t drain_us);
/* Before the registry's, when that has nothing left on a thread. */
void td_workflows_fini(td_workflows *all);

/* Copies the arguments. After start-up, a failure is reported once all is undone. */
void td_workflows_register(td_workflows *all, const td_workflow_args *args,
                           td_workflow_waiter *waiter);
/* Accepted requests finish first. `waiter` is called when its nodes have gone. */
void td_workflow_unregister(td_workflow *w, td_workflow_waiter *waiter);

static inline bool td_workflow_takes_requests(const td_workflow *w) {
    return w->phase == TD_WORKFLOW_LOADING || w->phase == TD_WORKFLOW_SERVING;
}

/* Among those that take requests. The error tells why one that failed at start-up is missing. */
td_workflow *td_workflows_find(const td_workflows *all, td_str name, td_error *err);
/* Forgets a start-up failure, so that the server can be ready without that workflow. */
bool td_workflows_dismiss_failure(td_workflows *all, td_str name);
/* The model that now stands for a node. */
td_model *td_workflow_model(const td_workflow *w, unsigned node, td_error *err);
