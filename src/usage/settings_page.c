/* docs/settings.md */
#include <stdio.h>

#include "usage/pages.h"

static void print_names(const char *const *names, size_t count) {
    const char *separator = "";
    for (size_t i = 0; i < count; i++) {
        if (!names[i] || !*names[i]) continue;
        printf("%s`", separator);
        for (const char *c = names[i]; *c; c++) printf(*c == '|' ? "\\%c" : "%c", *c);
        putchar('`');
        separator = ", ";
    }
    fputs(" | ", stdout);
}

static void print_row(td_setting id) {
    const td_setting_row *row = &td_setting_rows[id];
    if (row->group)
        printf(
            "\n## %s\n\n| Key | Flag, variable | YAML key, API parameter | Default | Under `serve` "
            "| Meaning |\n|---|---|---|---|---|---|\n",
            row->group);
    fputs("| ", stdout);
    print_names(&row->key, 1);
    print_names((const char *[]){row->flag, row->alias, row->env, row->ts_env}, 4);
    print_names((const char *[]){row->yaml, row->param}, 2);
    print_names(&row->defaults[TD_DOOR_TORCHSERVE], 1);
    const char *differing = row->defaults[TD_DOOR_SERVE];
    if (differing && !*differing) fputs("empty", stdout);
    print_names(&differing, 1);
    printf("%s", row->help);
    if (row->type == TD_TYPE_INT && row->max < INT32_MAX)
        printf(" (%lld to %lld)", (long long)row->min, (long long)row->max);
    if (row->type == TD_TYPE_INT && row->max >= INT32_MAX) printf(" (%s)", row->metavar);
    for (td_str words = td_str_of(row->choices); words.len;) {
        bool first = words.ptr == row->choices;
        td_str word = td_str_cut(&words, '|');
        printf("%s`%.*s`", first ? ": " : ", ", TD_STR_ARG(word));
    }
    puts(" |");
}

static void print_ignored(const td_ignored_row *rows, const char *kind) {
    for (; rows->names; rows++) {
        printf("| %s |", kind);
        for (td_str names = td_str_of(rows->names); names.len;) {
            td_str name = td_str_cut(&names, ' ');
            printf(" `%.*s`%s", TD_STR_ARG(name), names.len ? "," : "");
        }
        printf(" | %s |\n", rows->reason);
    }
}

void td_print_settings_page(void) {
    puts(
        "# Settings\n\n"
        "A setting is a flag, a key in a properties file or, for one model, a key in its YAML "
        "file.\n"
        "`torchd config` takes the arguments of a start, and prints each value with its source:\n\n"
        "```sh\n"
        "echo job_queue_size=200 > config.properties\n"
        "torchd config serve examples/digits/digits.onnx --ts-config config.properties --workers "
        "2\n"
        "```\n\n"
        "Flags beat a model's YAML, which beats `TORCHD_` variables, which beat the properties "
        "file.\n"
        "[Configuration sources and files](configuration.md) has the whole order.\n\n"
        "This page is the output of `torchd reference`. `Under serve` is filled in where `torchd "
        "serve`\n"
        "has another default than `torchd --start`.");
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++) print_row(id);
    puts("\n## Accepted and ignored\n\nThe log names each of these when it is set.\n\n"
         "| Kind | Names | Why |\n|---|---|---|");
    print_ignored(td_ignored_flags, "Flag");
    print_ignored(td_ignored_keys, "Key");
    print_ignored(td_ignored_yaml, "YAML key");
}
