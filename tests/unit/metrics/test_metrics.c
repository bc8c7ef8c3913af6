#include "metrics/metrics.h"
#include "unit.h"

static void histogram_is_cumulative_and_labels_stay_text(void **state) {
    (void)state;
    static const double bounds[] = {1, 2.5};
    td_metrics *m = td_metrics_new();
    td_series *s = td_series_hold(m, &(td_metric){"9 a", "h\n", TD_HISTOGRAM, bounds, 2},
                                  &(td_pair){TD_STR("k-1"), TD_STR("\"\n\\")}, 1);
    td_series_record(s, 1);
    td_series_record(s, 7);
    td_buf text = {0};
    td_metrics_write(m, NULL, 0, &text);
#define LABEL "k_1=\"\\\"\\n\\\\\""
    assert_string_equal(td_buf_cstr(&text), "# HELP _9_a h\\n\n# TYPE _9_a histogram\n"
                                            "_9_a_bucket{" LABEL ",le=\"1.0\"} 1.0\n"
                                            "_9_a_bucket{" LABEL ",le=\"2.5\"} 1.0\n"
                                            "_9_a_bucket{" LABEL ",le=\"+Inf\"} 2.0\n"
                                            "_9_a_count{" LABEL "} 2.0\n"
                                            "_9_a_sum{" LABEL "} 8.0\n");
    td_buf_fini(&text);
    td_series_release(s);
    td_metrics_free(m);
}

static void series_is_shared_until_its_last_holder_goes(void **state) {
    (void)state;
    td_metrics *m = td_metrics_new();
    td_metric counter = {"n", "", TD_COUNTER, NULL, 0}, gauge = {"n", "", TD_GAUGE, NULL, 0};
    td_pair twice[] = {{TD_STR("a.b"), TD_STR("1")}, {TD_STR("a_b"), TD_STR("2")}};
    td_series *s = td_series_hold(m, &counter, NULL, 0);
    assert_ptr_equal(td_series_hold(m, &counter, NULL, 0), s);
    assert_null(td_series_hold(m, &gauge, NULL, 0));
    assert_null(td_series_hold(m, &counter, twice, 2));
    td_series_release(s);
    td_series_release(s);
    td_buf text = {0};
    td_metrics_write(m, NULL, 0, &text);
    assert_int_equal(text.len, 0);
    td_metrics_free(m);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(histogram_is_cumulative_and_labels_stay_text),
        cmocka_unit_test(series_is_shared_until_its_last_holder_goes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
