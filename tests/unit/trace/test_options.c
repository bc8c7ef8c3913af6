#include "base/json.h"
#include "trace/options.h"
#include "unit.h"

#define OTLP "OTEL_EXPORTER_OTLP_"

typedef struct {
    td_settings settings;
    td_trace_options options;
    td_error err;
} fixture;

static int set_up(void **state) {
    fixture *f = *state = td_calloc(1, sizeof *f);
    td_settings_init(&f->settings, TD_DOOR_SERVE);
    clearenv();
    return setenv("LANG", "C", 1); /* or `environ` is NULL, as no program finds it */
}

static int tear_down(void **state) {
    fixture *f = *state;
    td_settings_fini(&f->settings);
    json_decref(f->options.job);
    free(f);
    return 0;
}

static bool read_again(fixture *f) {
    json_decref(f->options.job);
    return td_trace_options_read(&f->options, &f->settings, &f->err);
}

static bool with_setting(fixture *f, td_setting id, const char *text) {
    assert_true(td_settings_set(&f->settings, id, td_str_of(text), TD_FROM_FILE, &f->err));
    return read_again(f);
}

static bool with_variable(fixture *f, const char *name, const char *text) {
    setenv(name, text, 1);
    return read_again(f);
}

static const char *url(const fixture *f) {
    return td_json_get_text(f->options.job, "url");
}

static const char *pair(const fixture *f, const char *list, const char *name) {
    return td_json_get_text(json_object_get(f->options.job, list), name);
}

static void each_source_of_the_endpoint_has_its_own_rule_for_the_path(void **state) {
    fixture *f = *state;
    assert_true(read_again(f));
    assert_string_equal(url(f), "http://localhost:4318/v1/traces");
    assert_true(with_variable(f, OTLP "ENDPOINT", " https://a/otlp/?key=1\r"));
    assert_string_equal(url(f), "https://a/otlp/v1/traces?key=1");
    assert_true(with_variable(f, OTLP "TRACES_ENDPOINT", "http://b:1"));
    assert_string_equal(url(f), "http://b:1");
    assert_true(with_setting(f, TD_S_TRACE_ENDPOINT, "HTTP://c/"));
    assert_string_equal(url(f), "HTTP://c/v1/traces");
    assert_true(with_setting(f, TD_S_TRACE_ENDPOINT, "http://c/own"));
    assert_string_equal(url(f), "http://c/own");
    static const char *const bad[] = {"", "c:4318", "file:///c", "http://", "http://me:pw@c"};
    for (size_t i = 0; i < TD_COUNT(bad); i++) {
        assert_false(with_setting(f, TD_S_TRACE_ENDPOINT, bad[i]));
        assert_contains(f->err.message, "trace_endpoint: ");
    }
}

static void pairs_are_trimmed_and_decoded_and_never_repeated_in_an_error(void **state) {
    fixture *f = *state;
    assert_true(with_variable(f, OTLP "HEADERS", " a = Basic%20eA== ,,b=1%2c100%,c=%41"));
    assert_string_equal(pair(f, "headers", "a"), "Basic eA==");
    assert_string_equal(pair(f, "headers", "b"), "1,100%");
    assert_string_equal(pair(f, "headers", "c"), "A");
    static const char *const bad[] = {"secret", "=secret", "a: secret=", "a=secret%0D%0Ab: c"};
    for (size_t i = 0; i < TD_COUNT(bad); i++) {
        assert_false(with_variable(f, OTLP "HEADERS", bad[i]));
        assert_contains(f->err.message, OTLP "HEADERS: expected");
        assert_null(strstr(f->err.message, "secret"));
    }
}

static void service_name_beats_the_resource_unless_it_is_the_default(void **state) {
    fixture *f = *state;
    assert_true(with_variable(f, "OTEL_RESOURCE_ATTRIBUTES", "service.name=listed"));
    assert_string_equal(pair(f, "resource", "service.name"), "listed");
    assert_true(with_variable(f, "OTEL_SERVICE_NAME", "named"));
    assert_string_equal(pair(f, "resource", "service.name"), "named");
}

static void standard_samplers_become_a_ratio(void **state) {
    fixture *f = *state;
    static const struct {
        const char *name, *argument;
        td_trace_sampler sampler;
    } cases[] = {
        {"", "0.25", {0.25, true}},
        {"always_on", "0.25", {1, false}},
        {"Always_Off", "", {0, false}},
        {"traceidratio", "0.25", {0.25, false}},
        {"parentbased_always_off", "0.25", {0, true}},
        {"parentbased_traceidratio", "25", {1, true}},
        {"jaeger_remote", "endpoint=x", {1, true}},
    };
    for (size_t i = 0; i < TD_COUNT(cases); i++) {
        setenv("OTEL_TRACES_SAMPLER_ARG", cases[i].argument, 1);
        assert_true(with_variable(f, "OTEL_TRACES_SAMPLER", cases[i].name));
        assert_true(f->options.sampler.ratio == cases[i].sampler.ratio);
        assert_int_equal(f->options.sampler.follows_parent, cases[i].sampler.follows_parent);
    }
    assert_true(with_setting(f, TD_S_TRACE_RATIO, "0.5"));
    assert_true(with_variable(f, "OTEL_TRACES_SAMPLER", "always_off"));
    assert_true(f->options.sampler.ratio == 0.5);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(each_source_of_the_endpoint_has_its_own_rule_for_the_path),
        TEST(pairs_are_trimmed_and_decoded_and_never_repeated_in_an_error),
        TEST(service_name_beats_the_resource_unless_it_is_the_default),
        TEST(standard_samplers_become_a_ratio),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
