/* One version of one model: its files, settings, queue and workers. Loop thread only.
 * Code outside this folder may read the fields, and changes them only through the functions. */
#pragma once

#include "archive/package.h"
#include "model/host.h"
#include "model/modes.h"
#include "model/request.h"
#include "model/token_meters.h"
#include "sched/scaler.h"

typedef enum {
    TD_STATE_LOADING, /* no worker can serve yet; requests wait */
    TD_STATE_READY,   /* some worker can serve */
    TD_STATE_FAILED,  /* every worker's last try failed; requests are refused with the cause */
    TD_STATE_STOPPED, /* scaled to no workers */
    TD_STATE_IDLE,    /* unloaded for lack of requests, or loading again for one, which waits */
    TD_STATE_GONE,    /* removed and drained: only watchers see this, as their last call */
} td_model_state;

/* Is called after workers change state, never from inside one of the functions here. */
typedef struct td_watcher {
    td_link link; /* remove it to stop watching; in a call, only one's own */
    void (*changed)(struct td_watcher *watcher, td_model *model);
} td_watcher;

typedef struct td_understudy td_understudy;
typedef struct td_template td_template;

typedef struct {
    td_template *current; /* or NULL */
    unsigned ending;      /* killed, and not yet reaped */
    bool unfit;           /* a seed has said that its workers cannot or need not fork */
    bool advised;
} td_templates;

typedef struct {
    td_timer *timer;
    td_scaler scaler;
    uint64_t used_us;
    enum { TD_AWAKE, TD_ASLEEP, TD_WAKING } rest; /* the last until a worker has loaded */
} td_elastic;

struct td_model {
    td_link link;           /* the registry's */
    struct td_entry *entry; /* likewise */
    td_host *host;
    td_package package;
    td_settings settings;
    char *url; /* as it may be shown: with no password or query */
    bool is_default, at_startup;
    uint64_t added_wall_us;
    json_t *metadata; /* from a worker's READY frame, or NULL */

    unsigned min_workers, max_workers;
    unsigned target_workers;
    td_elastic elastic;
    td_modes modes;
    bool held; /* its load waits for its turn or installs: no worker starts, and requests queue */
    td_gpu_choice gpus;
    td_link workers;
    td_templates templates;
    td_understudy *understudy; /* NULL until a native model is asked for what needs Python */
    char *why_python;          /* once Python has taken over: what `package.why` points to */
    td_error failure; /* the latest, until every worker is well again; it owns its `detail` */

    td_sched sched;
    td_task pump, review;
    td_timer *pump_timer, *drain_timer;
    uint64_t drain_until_us; /* when workers that are to go lose patience */
    uint64_t quiet_until_us; /* keeps a full queue from flooding the log */
    struct {
        uint64_t second, count;
    } failure_log; /* and failing requests likewise */
    bool removed, gone;
    td_link watchers;
    td_meters meters;
    td_token_meters token_meters;
};

/* Takes over the package and the settings. It has no workers yet. */
td_model *td_model_new(td_host *host, td_package *package, td_settings *settings, const char *url);
/* Accepted requests finish first, for up to `drain_us`. Workers that had failed try again. */
void td_model_scale(td_model *m, unsigned min_workers, unsigned max_workers, uint64_t drain_us);
/* Moves the predictions and explanations that wait in its queue to another model's. */
void td_model_hand_over(td_model *from, td_model *to);
/* Drains, tells the watchers, and frees the model, except for its package: see `td_model_watch`. */
void td_model_remove(td_model *m, uint64_t drain_us);
static inline uint64_t td_model_drain_us(const td_model *m) {
    return td_number(&m->settings, TD_S_DRAIN_TIMEOUT) * TD_SECOND;
}
/* The first to watch is called last, and at TD_STATE_GONE it must take the package. */
void td_model_watch(td_model *m, td_watcher *watcher);

td_model_state td_model_state_of(const td_model *m);
const char *td_model_state_name(td_model_state state);
/* False, with the reason, unless the state is TD_STATE_READY or TD_STATE_IDLE. */
bool td_model_check_ready(const td_model *m, td_error *err);

typedef enum { TD_SCALING, TD_SCALED, TD_SCALING_FAILED } td_scaling;

/* How the last `td_model_scale` stands. On failure `err` borrows the model's traceback. */
td_scaling td_model_scaling(const td_model *m, td_error *err);
