#include "net/address.h"
#include "net/form.h"
#include "net/multipart.h"
#include "unit.h"

static void forms_are_told_from_other_bodies(void **state) {
    (void)state;
    static const char *const forms[] = {"a=1", "a=&b=x y", "data=aGk=", "a[0]=1&"};
    static const char *const others[] = {
        "", "hello", "{\"a\":\"b=c\"}", "[1,2]", "x = 1", "aGVsbG8=", "aA==", "a=1&b"};
    for (size_t i = 0; i < TD_COUNT(forms); i++)
        assert_true(td_form_is_plausible(td_str_of(forms[i])));
    for (size_t i = 0; i < TD_COUNT(others); i++)
        assert_false(td_form_is_plausible(td_str_of(others[i])));
}

static void only_names_of_this_machine_count_as_loopback(void **state) {
    (void)state;
    static const char *const local[] = {"localhost", "LOCALHOST:80", "127.3.2.1:8080", "[::1]:80"};
    static const char *const other[] = {"", "127.0.0.1.example", "localhost.example:80", "[::2]"};
    for (size_t i = 0; i < TD_COUNT(local); i++) {
        assert_true(td_authority_is_loopback(td_str_of(local[i])));
        assert_false(td_authority_is_loopback(td_str_of(other[i])));
    }
}

static void addresses_are_split_or_refused(void **state) {
    (void)state;
    td_endpoint e;
    td_error err;
    assert_true(td_endpoint_parse(&e, "HTTPS://0.0.0.0/", &err));
    assert_true(e.tls && e.port == 0);
    assert_true(td_endpoint_parse(&e, "http://[::1]:9", &err));
    assert_str(e.host, "::1");
    assert_int_equal(e.port, 9);
    assert_true(td_endpoint_parse(&e, "unix:/run/a", &err));
    assert_str(e.path, "/run/a");
    static const char *const bad[] = {"http://:80", "http://h:0", "http://h:x", "http://h/p",
                                      "ftp://h"};
    for (size_t i = 0; i < TD_COUNT(bad); i++) assert_false(td_endpoint_parse(&e, bad[i], &err));
}

static const td_str two_parts = {
#define TWO_PARTS                                                                               \
    "preamble\r\n--B\r\ncontent-disposition: form-data; filename=\"x; name=no\"; name=data\r\n" \
    "Content-Type: a/b\r\n\r\n\r\nx--B\n\r\n--B \r\nContent-Disposition: form-data; "           \
    "name=\"e\"\r\n\r\n\r\n--B--"
    TWO_PARTS, sizeof TWO_PARTS - 1};

static void multipart_is_split_as_clients_write_it(void **state) {
    (void)state;
    td_multipart reader;
    td_part part;
    td_multipart_init(&reader, TD_STR("multipart/form-data; charset=x; Boundary=\"B\""), two_parts);
    assert_true(td_multipart_next(&reader, &part));
    assert_str(part.name, "data");
    assert_str(part.content_type, "a/b");
    assert_str(part.content, "\r\nx--B\n");
    assert_true(part.is_file);
    assert_true(td_multipart_next(&reader, &part));
    assert_str(part.name, "e");
    assert_false(part.is_file || part.content.len);
    assert_false(td_multipart_next(&reader, &part));
    assert_true(reader.complete);
}

static void multipart_cut_anywhere_is_incomplete(void **state) {
    (void)state;
    for (size_t len = 0; len < two_parts.len; len++) {
        td_multipart reader;
        td_multipart_init(&reader, TD_STR("multipart/form-data;boundary=B"),
                          (td_str){two_parts.ptr, len});
        for (td_part part; td_multipart_next(&reader, &part);) continue;
        assert_false(reader.complete);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(forms_are_told_from_other_bodies),
        cmocka_unit_test(only_names_of_this_machine_count_as_loopback),
        cmocka_unit_test(addresses_are_split_or_refused),
        cmocka_unit_test(multipart_is_split_as_clients_write_it),
        cmocka_unit_test(multipart_cut_anywhere_is_incomplete),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
