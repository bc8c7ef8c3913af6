#include "unit.h"
#include "workflow/spec.h"

static td_spec spec;

static void parse(const char *text) {
    td_error err;
    if (!td_spec_parse(&spec, td_str_of(text), &err)) fail_msg("%s", err.message);
}

static void assert_refused(td_str text, const char *part) {
    td_error err;
    assert_false(td_spec_parse(&spec, text, &err));
    assert_contains(err.message, part);
    td_spec_fini(&spec);
}

static void assert_values(unsigned node, const unsigned (*values)[TD_NODE_SETTING_COUNT]) {
    assert_memory_equal(spec.nodes[node].values, *values, sizeof *values);
}

#define VALUES(...) (&(const unsigned[TD_NODE_SETTING_COUNT]){__VA_ARGS__})

static void defaults_hold_for_later_models_and_the_last_for_functions(void **state) {
    (void)state;
    parse("models:\n"
          "  early: {url: a.mar}\n"
          "  max-workers: 4\n"
          "  batch-size: 3\n"
          "  retry-attempts: 0\n"
          "  late: {url: b.mar, batch-size: 5}\n"
          "  timeout-ms: 700\n"
          "dag: {early: [late], late: [post]}\n");
    assert_values(0, VALUES(1, 1, 1, 50, 1, 10000));
    assert_values(1, VALUES(1, 4, 5, 50, 0, 10000));
    assert_values(2, VALUES(1, 1, 1, 50, 0, 700));
    assert_false(spec.nodes[0].written[TD_NODE_BATCH_SIZE]);
    assert_true(spec.nodes[1].written[TD_NODE_MAX_WORKERS]);
    assert_null(spec.nodes[2].url);
    assert_contains(td_buf_cstr(&spec.ignored), "timeout-ms under models is ignored");
    td_spec_fini(&spec);
}

static void other_spellings_mean_the_same(void **state) {
    (void)state;
    static const char *const texts[] = {
        "models: {batch-size: 2, 1: {url: a.mar}}\ndag: {pre: [1], 1: []}",
        "\xEF\xBB\xBF"
        "Models :\r\n  Batch_Size : '2'\r\n  '1':\r\n    URL: ' a.mar '\r\n"
        "DAG:\r\n  pre: 1\r\n  1:\r\n",
        "---\ndag:\n  'pre ':\n  - ' 1'\n  1: ~\nmodels: {1: {<<: {batchSize: 2}, url: a.mar}}",
    };
    for (size_t i = 0; i < TD_COUNT(texts); i++) {
        parse(texts[i]);
        assert_string_equal(td_buf_cstr(&spec.dag_text), "{pre=[1], 1=[]}");
        assert_string_equal(spec.nodes[1].url, "a.mar");
        assert_values(1, VALUES(1, 1, 2, 50, 1, 10000));
        assert_int_equal(spec.ignored.len, 0);
        td_spec_fini(&spec);
    }
}

static void what_has_no_effect_is_named(void **state) {
    (void)state;
    parse("name: x\nmodels: {spare: {url: s.mar}, m: {url: m.mar, \"gp\\nus\": 1}}\ndag: {m: []}");
    assert_string_equal(td_buf_cstr(&spec.ignored),
                        "name is ignored: a spec has only models and dag\n"
                        "spare under models is ignored: the dag does not name it\n"
                        "gp us under m is ignored: a node has no such setting\n");
    td_spec_fini(&spec);
}

static void mistakes_name_their_place(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "needs a map named dag"},
        {"dag: [a, b]", "needs a map named dag"},
        {"dag:\n\ta: [b]", "Failed to parse yaml. At line 2, column 1: a tab"},
        {"dag: {a: [on]}", "Under dag, a must have a list of names"},
        {"dag:\n  a: b, c", "'b, c' is not under models"},
        {"dag: {a/b: []}", "'a/b' cannot stand in a URL"},
        {"dag: {a: []}\nmodels: [a]", "models must be a map"},
        {"dag: {a: []}\nmodels: {a: a.mar}", "a needs a line such as 'url: a.mar'"},
        {"dag: {a: []}\nmodels: {a: {url: ' '}}", "a needs a line"},
        {"dag: {a: []}\nmodels: {url: a.mar}", "url is no node of the dag"},
        {"dag: {a: []}\nmodels: {timeout-ms: 5s}",
         "timeout-ms under models must be a whole number"},
        {"dag: {a: []}\nmodels: {a: {url: a, retry-attempts: 101}}", "under a must be a whole "
                                                                     "number from 0 to 100"},
    };
    for (size_t i = 0; i < TD_COUNT(cases); i++)
        assert_refused(td_str_of(cases[i][0]), cases[i][1]);
}

static void nodes_and_size_are_limited(void **state) {
    (void)state;
    td_buf text = {0};
    td_buf_printf(&text, "dag:\n  n0:\n");
    for (unsigned i = 1; i < TD_MAX_NODES; i++) td_buf_printf(&text, "  - n%u\n", i);
    size_t full_bytes = text.len;
    td_buf_printf(&text, "  - one_more\n");
    assert_refused(td_buf_str(&text), "more than 64 nodes");
    for (text.len = full_bytes; text.len < TD_MAX_SPEC_BYTES;) td_buf_add_char(&text, '#');
    parse(td_buf_cstr(&text));
    assert_int_equal(spec.graph.ends, UINT64_MAX - 1);
    td_spec_fini(&spec);
    td_buf_add_char(&text, '#');
    assert_refused(td_buf_str(&text), "the limit is 1048576");
    td_buf_fini(&text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_hold_for_later_models_and_the_last_for_functions),
        cmocka_unit_test(other_spellings_mean_the_same),
        cmocka_unit_test(what_has_no_effect_is_named),
        cmocka_unit_test(mistakes_name_their_place),
        cmocka_unit_test(nodes_and_size_are_limited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
