#include "base/json.h"
#include "config/properties.h"
#include "config/yaml.h"
#include "unit.h"

typedef struct {
    const char *text, *json;
} sample;

static void check(json_t *(*parse)(td_str, td_error *), const sample *samples, size_t count) {
    for (size_t i = 0; i < count; i++) {
        td_error err;
        json_t *value = parse(td_str_of(samples[i].text), &err);
        if (!value) fail_msg("%s: %s", samples[i].text, err.message);
        td_buf text = {0};
        td_json_write(&text, value, JSON_COMPACT | JSON_SORT_KEYS);
        assert_string_equal(td_buf_cstr(&text), samples[i].json);
        td_buf_fini(&text);
        json_decref(value);
    }
}

static void properties_read_as_in_java(void **state) {
    (void)state;
    static const sample samples[] = {
        {"a=1\nb : 2\r\n  c 3\rd", "{\"a\":\"1\",\"b\":\"2\",\"c\":\"3\",\"d\":\"\"}"},
        {"# a=1 \\\n! b=2\nc=#3", "{\"c\":\"#3\"}"},
        {"a=1\na=2", "{\"a\":\"2\"}"},
        {"a=x\\\r\n    y\\  \n z\\", "{\"a\":\"xyz\"}"},
        {"a=x\\\\\nb=y", "{\"a\":\"x\\\\\",\"b\":\"y\"}"},
        {"a\\:b=http\\://h\\t\\d", "{\"a:b\":\"http://h\\td\"}"},
        {"a=\\u00e9\\uD83D\\uDE00!", "{\"a\":\"é😀!\"}"},
    };
    check(td_properties_parse, samples, TD_COUNT(samples));
    td_error err;
    assert_null(td_properties_parse(TD_STR("store=C:\\users\\me"), &err));
    assert_contains(err.message, "'store'");
}

static void yaml_is_typed_as_in_pyyaml(void **state) {
    (void)state;
    static const sample samples[] = {
        {"", "null"},
        {"[010, 0x1F, 0b11, 1_000, -7, 0, 1:30, 09, '4', !!str 5]",
         "[8,31,3,1000,-7,0,90,\"09\",\"4\",\"5\"]"},
        {"[1.5, 2.5e+1, 1e3, 1.2.3, ., -.inf]",
         "[1.5,25.0,\"1e3\",\"1.2.3\",\".\",\"\\u0001-Infinity\"]"},
        {"[yes, Off, y, ~, null]", "[true,false,\"y\",null,null]"},
        {"{1: a, k: 1, k: 2}", "{\"\\u00011\":\"a\",\"k\":2}"},
        {"a: &x {p: 1, q: 2}\r\nb: {q: 3, <<: *x}\r\n",
         "{\"a\":{\"p\":1,\"q\":2},\"b\":{\"p\":1,\"q\":3}}"},
    };
    check(td_yaml_parse, samples, TD_COUNT(samples));
}

static void expect_yaml_error(td_buf *text, const char *part) {
    td_error err;
    assert_null(td_yaml_parse(td_buf_str(text), &err));
    assert_contains(err.message, part);
    td_buf_fini(text);
}

static void yaml_over_its_limits_or_broken_is_refused(void **state) {
    (void)state;
    td_buf text = {0};
    td_buf_printf(&text, "a: 1\n\tb: [");
    expect_yaml_error(&text, "line 2");
    td_buf_printf(&text, "a: &a [*a]");
    expect_yaml_error(&text, "anchor");
    for (int i = 0; i < 100; i++) td_buf_add_char(&text, '[');
    expect_yaml_error(&text, "limits");
    td_buf_printf(&text, "a0: &a0 [x, x]\n");
    for (int i = 1; i < 40; i++)
        td_buf_printf(&text, "a%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
    expect_yaml_error(&text, "limits");
    td_buf_printf(&text, "a0: &a0 [x]\n");
    for (int i = 1; i < 100; i++) td_buf_printf(&text, "a%d: &a%d [*a%d]\n", i, i, i - 1);
    expect_yaml_error(&text, "limits");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(properties_read_as_in_java),
        cmocka_unit_test(yaml_is_typed_as_in_pyyaml),
        cmocka_unit_test(yaml_over_its_limits_or_broken_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
