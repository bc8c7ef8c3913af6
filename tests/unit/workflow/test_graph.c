#include "unit.h"
#include "workflow/graph.h"

/* `edges` is pairs of letters, as in "ab ac". */
static bool build(td_graph *g, const char *edges, td_error *err) {
    *g = (td_graph){.names = {"a", "b", "c", "d", "e"}};
    for (td_str rest = td_str_of(edges); rest.len;) {
        td_str edge = td_str_cut(&rest, ' ');
        unsigned from = (unsigned)(edge.ptr[0] - 'a'), to = (unsigned)(edge.ptr[1] - 'a');
        g->count = TD_MAX(g->count, TD_MAX(from, to) + 1);
        if (!td_graph_link(g, from, to, err)) return false;
    }
    return td_graph_seal(g, err);
}

enum { A = 1, B = 2, C = 4, D = 8, E = 16 };

static void join_waits_for_every_parent_and_an_output_for_every_reader(void **state) {
    (void)state;
    td_graph g;
    td_error err;
    assert_true(build(&g, "ab ac bd cd ce", &err));
    assert_int_equal(g.start, 0);
    assert_int_equal(g.ends, D | E);
    assert_int_equal(td_graph_unblocked(&g, A, 0), B | C);
    assert_int_equal(td_graph_unblocked(&g, A | C, 2), E);
    assert_int_equal(td_graph_spent(&g, A | C, 2), 0);
    assert_int_equal(td_graph_unblocked(&g, A | B | C, 1), D);
    assert_int_equal(td_graph_spent(&g, A | B | C, 1), A);
    assert_int_equal(td_graph_spent(&g, A | B | C | D, 3), B);
}

static void bad_shapes_name_their_nodes(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"ac bc", "only one start node, but nothing leads to a, b"},
        {"ab ba", "only one start node, but each node follows another"},
        {"ab bc cb cd", "Not a valid DAG: a cycle holds up b, c, d"},
        {"ab cd dc", "Not a valid DAG: a cycle holds up c, d"},
        {"ab bb", "Self loop exception: b"},
        {"ab ab", "loop exception: a lists b twice"},
    };
    for (size_t i = 0; i < TD_COUNT(cases); i++) {
        td_graph g;
        td_error err;
        assert_false(build(&g, cases[i][0], &err));
        assert_int_equal(err.code, TD_INVALID);
        assert_contains(err.message, cases[i][1]);
    }
}

static unsigned draw(uint64_t *seed, unsigned below) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(*seed >> 33) % below;
}

static void in_any_order_each_node_runs_once_and_each_output_is_spent_once(void **state) {
    (void)state;
    for (uint64_t round = 0, seed = 1; round < 200; round++) {
        td_graph g = {.count = TD_MAX_NODES};
        td_error err;
        for (unsigned node = 0; node < g.count; node++) g.names[node] = "n";
        for (unsigned to = 1; to < g.count; to++)
            for (unsigned n = draw(&seed, 4); n < 4; n++)
                td_graph_link(&g, draw(&seed, to), to, &err);
        assert_true(td_graph_seal(&g, &err));
        td_node_set running = td_node_bit(g.start), done = 0, spent = 0;
        while (running) {
            unsigned node = draw(&seed, TD_MAX_NODES);
            if (!(running & td_node_bit(node))) continue;
            assert_int_equal(g.parents[node] & (~done | spent), 0);
            done |= td_node_bit(node);
            td_node_set next = td_graph_unblocked(&g, done, node);
            assert_int_equal(next & (running | done), 0);
            running = (running | next) & ~done;
            spent |= td_graph_spent(&g, done, node);
        }
        assert_int_equal(done, UINT64_MAX);
        assert_int_equal(spent, ~g.ends);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(join_waits_for_every_parent_and_an_output_for_every_reader),
        cmocka_unit_test(bad_shapes_name_their_nodes),
        cmocka_unit_test(in_any_order_each_node_runs_once_and_each_output_is_spent_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
