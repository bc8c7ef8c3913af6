/* A place for one worker process. It keeps its id while its process is replaced. */
#pragma once

#include "io/channel.h"
#include "io/tap.h"
#include "model/model.h"
#include "sched/backoff.h"
#include "wire/shelf.h"

typedef enum {
    TD_WORKER_WAITING, /* for its next start */
    TD_WORKER_LOADING,
    TD_WORKER_READY,
    TD_WORKER_ENDING, /* its process is told to go, and has not yet */
    TD_WORKER_GIVEN_UP,
} td_worker_state;

typedef struct {
    td_link link;
    td_model *model;
    unsigned id;
    unsigned place; /* among its model's workers, from 0: chooses its share of cores and GPUs */
    int gpu_id;
    char *label; /* for the log */
    td_worker_state state;
    bool retiring;        /* will not be started again */
    bool starts_over;     /* its process is being replaced for no fault of its own */
    bool awaits_template; /* loading, with no process yet */
    bool has_loaded;      /* at least once */
    bool load_failed;     /* on its last try */
    unsigned restarts;
    char *last_failure; /* or NULL */
    uint64_t started_wall_us;
    td_timer *timer; /* the deadline of whatever the state waits for */
    td_backoff backoff;
    td_failure_kind failure_kind;

    td_child child;
    td_channel channel;
    td_tap out, err;
    td_gate *gate;
    td_timer *shelf_timer; /* NULL until the shelf is first used */
    bool shelf_was_used;   /* since that last fired */
    /* The last batch that it sent results for: started, whatever the gate says. */
    uint64_t answering_id;
    td_wire_tokens tokens; /* a language model's last report */
    td_lane lane;          /* while ready */
} td_worker;

/* READY, LOADING, RESTARTING, UNLOADING or FAILED. */
const char *td_worker_status(const td_worker *w);
/* Resident bytes; 0 without a process. */
uint64_t td_worker_memory(const td_worker *w);
