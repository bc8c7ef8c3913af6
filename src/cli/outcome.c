/* How a command reads its line, and says that it failed. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/bar.h"
#include "base/log_line.h"
#include "base/terminal.h"
#include "cli/cli.h"
#include "usage/pages.h"

static const td_command *running;

void td_cli_enter(td_command_id id) {
    running = &td_commands[id];
    td_bars_enable(true);
}

const td_command *td_cli_command(void) {
    return running;
}

bool td_cli_is_torchserve(void) {
    return strcmp(program_invocation_short_name, "torchserve") == 0;
}

static bool is_by_link(void) {
    return running && running->link && strcmp(program_invocation_short_name, running->link) == 0;
}

void td_cli_print_help(void) {
    if (running) {
        td_print_help(running, is_by_link(), TD_COMMON_FLAGS);
    } else {
        td_print_overview();
    }
}

TD_PRINTF(3, 0)
static void complain(FILE *out, const char *prefix, const char *format, va_list args) {
    td_log_flush();
    td_bars_erase();
    td_buf text = {0}, shown = {0};
    td_buf_vprintf(&text, format, args);
    td_log_add_text(&shown, td_buf_str(&text)); /* it may quote an archive, or a server */
    bool color = *prefix && td_terminal_has_color(fileno(out));
    fprintf(out, "%s%s%s%s%s\n", td_style_code(color, TD_RED), prefix,
            td_style_code(color, TD_PLAIN), *prefix ? " " : "", td_buf_cstr(&shown));
    fflush(out);
    td_buf_fini(&text);
    td_buf_fini(&shown);
}

int td_cli_usage_error(const char *format, ...) {
    bool by_link = is_by_link(), as_argparse = by_link && !running->settings;
    char *prefix = by_link ? td_format("%s: error:", running->link) : td_strdup("torchd:");
    if (as_argparse) fprintf(stderr, "usage: %s %s\n", running->link, running->forms[0]);
    va_list args;
    va_start(args, format);
    complain(stderr, prefix, format, args);
    va_end(args);
    free(prefix);
    if (by_link && !as_argparse) fprintf(stderr, "See '%s --help'.\n", running->link);
    if (!by_link) {
        const char *name = running ? running->name : NULL;
        fprintf(stderr, "See 'torchd %s%s--help'.\n", name ? name : "", name ? " " : "");
    }
    return TD_EXIT_USAGE;
}

int td_cli_fail(const char *format, ...) {
    va_list args;
    va_start(args, format);
    bool bare = td_cli_is_torchserve();
    complain(bare ? stdout : stderr, bare ? "" : "torchd:", format, args);
    va_end(args);
    return TD_EXIT_FAILURE;
}

int td_cli_report(const td_error *err) {
    return err->code == TD_INVALID ? td_cli_usage_error("%s", err->message)
                                   : td_cli_fail("%s", err->message);
}

bool td_cli_read(td_arguments *a, int argc, char **argv, int *status) {
    td_error err;
    *status =
        td_arguments_read(a, running, is_by_link(), argc, argv, &err) ? 0 : td_cli_report(&err);
    if (a->wants_help) td_cli_print_help();
    return *status == 0 && !a->wants_help;
}

int td_cli_leave(int status) {
    if ((fflush(stdout) == 0 && !ferror(stdout)) || status) return status;
    return td_cli_fail("cannot write to standard output: %s", strerror(errno));
}
