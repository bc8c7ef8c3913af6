#include "workflow/graph.h"

bool td_graph_link(td_graph *g, unsigned from, unsigned to, td_error *err) {
    if (from == to)
        return td_fail(err, TD_INVALID, "Self loop exception: %s follows itself", g->names[to]);
    if (g->children[from] & td_node_bit(to))
        return td_fail(err, TD_INVALID, "loop exception: %s lists %s twice", g->names[from],
                       g->names[to]);
    g->children[from] |= td_node_bit(to);
    g->parents[to] |= td_node_bit(from);
    return true;
}

td_node_set td_graph_unblocked(const td_graph *g, td_node_set done, unsigned node) {
    td_node_set found = 0;
    for (td_node_set rest = g->children[node]; rest;) {
        unsigned child = td_node_pop(&rest);
        if (!(g->parents[child] & ~done)) found |= td_node_bit(child);
    }
    return found;
}

td_node_set td_graph_spent(const td_graph *g, td_node_set done, unsigned node) {
    td_node_set found = 0;
    for (td_node_set rest = g->parents[node]; rest;) {
        unsigned parent = td_node_pop(&rest);
        if (!(g->children[parent] & ~done)) found |= td_node_bit(parent);
    }
    return found;
}

void td_graph_add_names(const td_graph *g, td_node_set nodes, td_buf *out) {
    while (nodes) {
        td_buf_add_str(out, td_str_of(g->names[td_node_pop(&nodes)]));
        if (nodes) td_buf_add_str(out, TD_STR(", "));
    }
}

static bool fail_with_names(const td_graph *g, const char *problem, td_node_set nodes,
                            td_error *err) {
    td_buf names = {0};
    td_graph_add_names(g, nodes, &names);
    td_fail(err, TD_INVALID, "%s%s", problem, td_buf_cstr(&names));
    td_buf_fini(&names);
    return false;
}

bool td_graph_seal(td_graph *g, td_error *err) {
    td_node_set all = 0, starts = 0, done = 0;
    for (unsigned node = 0; node < g->count; node++) {
        all |= td_node_bit(node);
        if (!g->parents[node]) starts |= td_node_bit(node);
        if (!g->children[node]) g->ends |= td_node_bit(node);
    }
    if (!starts)
        return td_fail(err, TD_INVALID,
                       "DAG should have only one start node, but each node follows another");
    if (!td_node_is_alone(starts))
        return fail_with_names(g, "DAG should have only one start node, but nothing leads to ",
                               starts, err);
    td_node_set ready = starts;
    g->start = td_node_pop(&starts);
    while (ready) {
        unsigned node = td_node_pop(&ready);
        done |= td_node_bit(node);
        ready |= td_graph_unblocked(g, done, node);
    }
    return done == all ||
           fail_with_names(g, "Not a valid DAG: a cycle holds up ", all & ~done, err);
}
