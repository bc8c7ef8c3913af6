/* A workflow's YAML: its nodes, their settings, and its graph. No I/O. */
#pragma once

#include "base/arena.h"
#include "workflow/graph.h"

enum { TD_MAX_SPEC_BYTES = 1 << 20, TD_MAX_NODE_NAME_BYTES = 120 };

typedef enum {
    TD_NODE_MIN_WORKERS,
    TD_NODE_MAX_WORKERS,
    TD_NODE_BATCH_SIZE,
    TD_NODE_BATCH_DELAY_MS,
    TD_NODE_RETRIES,
    TD_NODE_TIMEOUT_MS,
    TD_NODE_SETTING_COUNT,
} td_node_setting;

typedef struct {
    const char *url; /* NULL for a function of the handler file */
    unsigned values[TD_NODE_SETTING_COUNT];
    bool written[TD_NODE_SETTING_COUNT]; /* as opposed to left at its default */
} td_node_spec;

typedef struct {
    td_graph graph;
    td_node_spec nodes[TD_MAX_NODES];
    td_node_spec defaults; /* as they stand at the end of `models` */
    td_buf dag_text;       /* in the order written, as TorchServe shows it: {a=[b, c], b=[d]} */
    td_buf ignored;        /* a line for each of the first few things that have no effect */
    td_arena strings;
} td_spec;

/* Fails with TD_INVALID for the graph's shape, and else with TD_INVALID_MODEL. Call `td_spec_fini`
 * either way. */
bool td_spec_parse(td_spec *spec, td_str text, td_error *err);
void td_spec_fini(td_spec *spec);

/* Whether it can be part of a model's name, and so of a path. `what` is for the message. */
bool td_spec_check_name(const char *what, td_str name, td_error *err);
