/* A workflow's graph, and one request's way through it. No I/O. Nodes are known by their places. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Each node has a process of its own, so a word's bits are plenty. */
enum { TD_MAX_NODES = 64 };

/* A bit for each place. */
typedef uint64_t td_node_set;

static inline td_node_set td_node_bit(unsigned node) {
    return (td_node_set)1 << node;
}

/* Takes the lowest place out of a set that is not empty. */
static inline unsigned td_node_pop(td_node_set *set) {
    unsigned node = (unsigned)__builtin_ctzll(*set);
    *set &= *set - 1;
    return node;
}

static inline bool td_node_is_alone(td_node_set set) {
    return (set & (set - 1)) == 0;
}

/* All zeros is an empty one. Its owner adds the nodes. */
typedef struct {
    unsigned count;
    const char *names[TD_MAX_NODES];
    td_node_set parents[TD_MAX_NODES], children[TD_MAX_NODES];
    unsigned start; /* with `ends`, once it is sealed */
    td_node_set ends;
} td_graph;

/* Both fail with TD_INVALID, in words that begin as TorchServe's. */
bool td_graph_link(td_graph *g, unsigned from, unsigned to, td_error *err);
/* It must have one start, and no cycle. */
bool td_graph_seal(td_graph *g, td_error *err);

/* The nodes that can run because `node` has just joined `done`. */
td_node_set td_graph_unblocked(const td_graph *g, td_node_set done, unsigned node);
/* Its parents, of whose outputs it was the last reader. */
td_node_set td_graph_spent(const td_graph *g, td_node_set done, unsigned node);
/* Adds their names, with commas between. */
void td_graph_add_names(const td_graph *g, td_node_set nodes, td_buf *out);
