#include <wordexp.h>

#include "config/sources.h"
#include "unit.h"
#include "usage/arguments.h"

static bool take_any(void *request, const char *value, td_error *err) {
    (void)request, (void)value, (void)err;
    return true;
}

/* As the command itself reads it. */
static bool parses(const td_command *c, int argc, char **argv, td_error *err) {
    if (!c->settings) {
        td_arguments a;
        bool ok = td_arguments_read(&a, c, false, argc, argv, err);
        td_arguments_fini(&a);
        return ok;
    }
    td_option_taker *takers[TD_MAX_OPTIONS];
    for (size_t i = 0; i < TD_MAX_OPTIONS; i++) takers[i] = take_any;
    td_settings s;
    td_settings_init(&s, c->door);
    char *positional[32];
    size_t count = 0;
    bool ok = td_arguments_take_own(c, takers, NULL, &argc, argv, err) &&
              td_settings_read_args(&s, argc, argv, positional, &count, err) &&
              (!count || c->operands[0].name || td_fail(err, TD_INVALID, "a stray word"));
    td_settings_fini(&s);
    return ok;
}

/* The line may pipe into the command, or out of it. */
static bool line_parses(const td_command *c, const char *line, td_error *err) {
    const char *start = strstr(line, "torch");
    assert_non_null(start);
    char *text = td_str_dup((td_str){start, strcspn(start, "|)")});
    for (char *at; (at = strstr(text, "\\\n"));) at[0] = at[1] = ' ';
    wordexp_t words;
    assert_int_equal(wordexp(text, &words, WRDE_NOCMD), 0);
    char **argv = words.we_wordv, *copy[32];
    bool by_link = td_command_linked(td_str_of(argv[0])) == c;
    bool by_flag = c == &td_commands[TD_COMMAND_TORCHSERVE];
    if (!by_link) assert_string_equal(argv[0], "torchd");
    if (!by_link && !by_flag) assert_string_equal(argv[1], c->name);
    size_t skipped = by_link || by_flag ? 1 : 2, count = words.we_wordc - skipped;
    memcpy(copy, argv + skipped, count * sizeof *copy);
    bool ok = parses(c, (int)count, copy, err);
    wordfree(&words);
    free(text);
    return ok;
}

static void every_command_has_examples_that_parse(void **state) {
    (void)state;
    for (const td_command *c = td_commands; c < td_commands + TD_COMMAND_COUNT; c++) {
        assert_non_null(c->examples[0].line);
        for (size_t i = 0; i < TD_MAX_EXAMPLES && c->examples[i].line; i++) {
            td_error err;
            if (!line_parses(c, c->examples[i].line, &err))
                fail_msg("%s: %s", c->examples[i].line, err.message);
        }
    }
}

static void wrong_example_would_be_caught(void **state) {
    (void)state;
    td_error err;
    assert_false(line_parses(&td_commands[TD_COMMAND_SERVE], "torchd serve m --workers x", &err));
    assert_false(line_parses(&td_commands[TD_COMMAND_CHECK], "torchd check m --image a", &err));
    assert_false(line_parses(&td_commands[TD_COMMAND_PREDICT], "torchd predict m a b", &err));
}

static void every_flag_that_a_row_names_exists_and_has_help(void **state) {
    (void)state;
    for (const td_command *c = td_commands; c < td_commands + TD_COMMAND_COUNT; c++) {
        size_t named = c->option_count, count = 0;
        for (td_str rest = td_str_of(c->settings); rest.len; named++) td_str_cut(&rest, ' ');
        td_option *flags = td_command_flags(c, TD_COMMON_FLAGS, &count);
        assert_int_equal(count, named);
        for (size_t i = 0; i < count; i++) assert_true(flags[i].flag && flags[i].help);
        free(flags);
    }
}

static void slip_is_mended_and_another_word_is_not(void **state) {
    (void)state;
    static const char *const slips[][2] = {
        {"sevre", "serve"}, {"model", "models"}, {"pred", "predict"},      {"Doctor", "doctor"},
        {"ls", "models"},   {"stop", "--stop"},  {"verison", "--version"},
    };
    for (size_t i = 0; i < TD_COUNT(slips); i++)
        assert_string_equal(td_command_suggest(td_str_of(slips[i][0])), slips[i][1]);
    assert_null(td_command_suggest(TD_STR("")));
    assert_null(td_command_suggest(TD_STR("s")));
    assert_null(td_command_suggest(TD_STR("banana")));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_command_has_examples_that_parse),
        cmocka_unit_test(wrong_example_would_be_caught),
        cmocka_unit_test(every_flag_that_a_row_names_exists_and_has_help),
        cmocka_unit_test(slip_is_mended_and_another_word_is_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
