/* The models in a snapshot: their entries, and writing them off the loop. Loop thread only. */
#pragma once

#include "model/model.h"

/* The member of an entry that holds what TorchServe does not keep, and passes over. */
#define TD_SNAPSHOT_EXTRAS "torchd"

/* If several are asked for before one can be written, the last of these names it. */
typedef enum {
    TD_SNAPSHOT_NONE,
    TD_SNAPSHOT_CHANGE,
    TD_SNAPSHOT_STARTUP,
    TD_SNAPSHOT_SHUTDOWN,
} td_snapshot_kind;

/* How a model came to be registered: what it takes to do so again. */
typedef struct {
    char *path;              /* the file or folder that was opened */
    char *handler, *runtime; /* if they were given in place of the manifest's */
    unsigned rank;           /* its place among the start-up models; 0 for any other */
    uint64_t fingerprint;    /* of `path` before it was opened; 0 without `reload` */
    bool by_api, sign;
    bool scaled;     /* its number of workers does not follow from the configuration */
    bool on_standby; /* it is loading to replace another, and takes no requests yet */
    bool owns_download, downloaded_anew;
} td_origin;

/* One snapshot is written at a time, and of those that wait only the newest. */
typedef struct {
    td_host *host;
    td_task *written; /* posted after each */
    bool busy, failing;
    struct td_snapshot_job {
        json_t *models;
        td_snapshot_kind kind;
    } current, next;
    bool ok;
    td_error err;
} td_snapshot_writer;

/* A new reference. */
json_t *td_snapshot_entry(const td_model *m, const td_origin *origin);
/* Takes `entry`. `takes_default` decides if it and another version both claim to be the default. */
void td_snapshot_put(json_t *models, const char *name, const char *version, json_t *entry,
                     bool takes_default);
/* Takes `models`. */
void td_snapshot_submit(td_snapshot_writer *w, json_t *models, td_snapshot_kind kind);
