/* The server's end of torchd-otlp, the process that posts spans, so that the server neither loads
 * libcurl nor waits for a collector. It is started when it is first needed, and again if it has
 * died. Private to this folder; loop thread only.
 *
 * They speak in frames. LOAD holds the options' `job` as JSON. Each BATCH holds span records, and
 * gets one try and one RESULTS: JSON with the members of `td_verdict`. */
#pragma once

#include "io/channel.h"
#include "io/child.h"
#include "trace/options.h"

typedef struct {
    const char *problem; /* NULL if all went well */
    bool delivered;      /* the collector took the batch, though it may have `rejected` some */
    uint64_t rejected;
    bool may_retry;
    uint64_t retry_after_us; /* TD_NEVER unless the collector said */
} td_verdict;

typedef struct {
    /* Set by the owner before `init`, and borrowed. */
    td_loop *loop;
    td_reaper *reaper;
    const td_trace_options *options;
    char *program;
    void (*done)(void *data, const td_verdict *verdict);
    void *data;

    bool busy, hung;
    td_child child;
    td_channel channel;
    td_timer *watchdog;
} td_courier;

void td_courier_init(td_courier *c);
/* Ends the process, with no call of `done`. */
void td_courier_fini(td_courier *c);
/* Not while it is busy. Copies the records, and calls `done` once: at once if it cannot start. */
void td_courier_send(td_courier *c, td_str records);
/* Blocks until it is not busy, or until the deadline. For when the loop has ended. */
void td_courier_wait(td_courier *c, uint64_t deadline_us);
