/* The settings table for people: `--help`, and the reference page. */
#include <stdio.h>
#include <stdlib.h>

#include "base/buf.h"
#include "cli/cli.h"

enum { HELP_COLUMN = 30, LINE_WIDTH = 100 };

static const char usage[] =
    "usage: torchd serve [NAME=]MODEL... [FLAGS]\n"
    "       torchd --start --model-store DIR [--models MODEL...] [FLAGS]\n"
    "       torchd --stop\n"
    "       torchd archive --model-name NAME --version VERSION --handler HANDLER [FLAGS]\n"
    "       torchd config [--json] [serve MODEL...] [FLAGS]\n"
    "       torchd check MODEL [--input FILE] [--against URL] [FLAGS]\n"
    "       torchd bench MODEL --input FILE [--p99 MS] [FLAGS]\n"
    "       torchd export MODEL [--format aoti|onnx] [--input FILE] [FLAGS]\n"
    "       torchd doctor [--python PATH] [--ts-config FILE]\n"
    "       torchd compat link|unlink [ENVIRONMENT]\n"
    "       torchd reference\n"
    "\n"
    "serve      Serve models in the foreground, until Ctrl-C. A MODEL is a "
    ".mar or .tar.gz archive,\n"
    "           a model folder, a handler's .py file, an .onnx, .pt2, .pt, .so, .gguf or llama2.c\n"
    "           .bin file, a URL, or hf://OWNER/NAME/FILE.\n"
    "--start    Start with TorchServe's flags and defaults.\n"
    "archive    Pack a model, as torch-model-archiver does. It has a --help of its own.\n"
    "config     Print the settings that a start with those arguments would have, and their "
    "sources.\n"
    "check      Load a model and run a request; or report what would differ from TorchServe.\n"
    "bench      Find the workers, threads and batch size that serve a model fastest.\n"
    "export     Convert a PyTorch model to AOTInductor or ONNX. It has a --help of its own.\n"
    "doctor     List the runtimes, libraries, Python and devices, and how to get what is missing.\n"
    "compat     Put torchserve, the two archivers, ts and model_archiver into a Python "
    "environment,\n"
    "           by default that of python3 on PATH; or take them out.\n"
    "reference  Print every setting, with its key for config.properties.\n";

static const char torchserve_usage[] =
    "usage: torchserve [--start] --model-store DIR [--models MODEL...] [FLAGS]\n"
    "       torchserve --stop\n"
    "\n"
    "This is torchd " TORCHD_VERSION ", with TorchServe's flags and defaults.\n";

void td_cli_print_wrapped(int column, td_str words) {
    while (words.len) {
        td_str word = td_str_cut(&words, ' ');
        if (column + 1 + (int)word.len > LINE_WIDTH) column = printf("\n") - 1;
        column += printf("%*s%.*s", TD_MAX(HELP_COLUMN - column, 1), "", TD_STR_ARG(word));
    }
    putchar('\n');
}

void td_cli_help(td_door door) {
    fputs(td_cli_is_torchserve() ? torchserve_usage : usage, stdout);
    const char *group = NULL;
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++) {
        const td_setting_row *row = &td_setting_rows[id];
        if (row->group) group = row->group;
        if (!row->flag) continue;
        if (group) printf("\n%s:\n", group);
        group = NULL;
        int column =
            printf("  %s%s%s%s%s", row->flag, row->alias ? ", " : "", row->alias ? row->alias : "",
                   row->metavar ? " " : "", row->metavar ? row->metavar : "");
        const char *value = td_setting_default(id, door);
        td_buf text = {0};
        td_buf_printf(&text, "%s", row->help);
        if (row->choices) td_buf_printf(&text, ": %s", row->choices);
        if (row->type != TD_TYPE_BOOL && *value) td_buf_printf(&text, " [%s]", value);
        td_cli_print_wrapped(column, td_buf_str(&text));
        td_buf_fini(&text);
    }
}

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

int td_cli_reference(const char *command, int argc, char **argv) {
    (void)command;
    if (argc) return td_cli_usage_error("reference takes no arguments, but got '%s'", argv[0]);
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
    return 0;
}
