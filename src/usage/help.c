/* `torchd help` and `--help`. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/terminal.h"
#include "usage/pages.h"

enum { COMMAND_COLUMN = 14, FLAG_COLUMN = 28, LEAST_WIDTH = 60, MOST_WIDTH = 100 };

static const char *style(td_style wanted) {
    return td_style_code(td_terminal_has_color(STDOUT_FILENO), wanted);
}

static void print_heading(const char *text) {
    printf("\n%s%s:%s\n", style(TD_BOLD), text, style(TD_PLAIN));
}

/* Ends a line of which `column` columns are filled, in a column that starts at `margin`. */
static void print_wrapped(int column, int margin, td_str words) {
    int width = (int)td_terminal_columns(STDOUT_FILENO);
    width = TD_MIN(TD_MAX(width, LEAST_WIDTH), MOST_WIDTH);
    for (int gap = column ? 2 : 0; words.len; gap = 1) {
        td_str word = td_str_cut(&words, ' ');
        bool overhangs = gap == 2 && column + gap > margin;
        if (overhangs || (column > margin && column + gap + (int)word.len > width)) {
            putchar('\n');
            column = gap = 0;
        }
        column += printf("%*s%.*s", TD_MAX(margin - column, gap), "", TD_STR_ARG(word));
    }
    putchar('\n');
}

static void print_example(const td_example *e) {
    printf("  %s# %s%s\n", style(TD_DIM), e->what, style(TD_PLAIN));
    for (td_str lines = td_str_of(e->line); lines.len;) {
        td_str line = td_str_cut(&lines, '\n');
        printf("  %.*s\n", TD_STR_ARG(line));
    }
}

void td_print_overview(void) {
    printf("torchd " TORCHD_VERSION ": %s\n\n%susage:%s torchd COMMAND [ARGUMENTS]\n", td_tagline,
           style(TD_BOLD), style(TD_PLAIN));
    for (const td_command *c = td_commands; c < td_commands + TD_COMMAND_COUNT; c++) {
        if (c->group) print_heading(c->group);
        const char *name = c == &td_commands[TD_COMMAND_TORCHSERVE] ? "--start" : c->name;
        if (name) print_wrapped(printf("  %s", name), COMMAND_COLUMN, td_str_of(c->summary));
    }
    print_heading("Examples");
    print_example(&td_commands[TD_COMMAND_SERVE].examples[0]);
    print_example(&td_commands[TD_COMMAND_PREDICT].examples[0]);
    puts("\n'torchd help COMMAND' shows a command's flags and examples.");
}

void td_option_add_names(td_buf *out, const td_option *o) {
    td_buf_printf(out, "%s", o->flag);
    if (o->alias) td_buf_printf(out, ", %s", o->alias);
    if (o->metavar) td_buf_printf(out, " %s", o->metavar);
}

void td_option_add_meaning(td_buf *out, const td_option *o) {
    td_buf_printf(out, "%s", o->help);
    for (td_str rest = td_str_of(o->choices); rest.len;) {
        td_buf_printf(out, rest.ptr == o->choices ? ": " : ", ");
        td_buf_add_str(out, td_str_cut(&rest, '|'));
    }
    if (o->fallback) td_buf_printf(out, " [%s]", o->fallback);
}

static void print_flags(const td_command *c, td_flag_share share) {
    size_t count = 0;
    td_option *flags = td_command_flags(c, share, &count);
    for (const td_option *o = flags; o < flags + count; o++) {
        if (o->group || o == flags) print_heading(o->group ? o->group : "Flags");
        td_buf names = {0}, meaning = {0};
        td_option_add_names(&names, o);
        td_option_add_meaning(&meaning, o);
        print_wrapped(printf("  %s", td_buf_cstr(&names)), FLAG_COLUMN, td_buf_str(&meaning));
        td_buf_fini(&names);
        td_buf_fini(&meaning);
    }
    free(flags);
}

void td_print_help(const td_command *c, bool by_link, td_flag_share share) {
    char *title = td_command_title(c, by_link);
    printf("%susage:%s", style(TD_BOLD), style(TD_PLAIN));
    for (size_t i = 0; i < TD_MAX_FORMS && c->forms[i]; i++)
        printf("%*s %s %s\n", i ? (int)strlen("usage:") : 0, "", title, c->forms[i]);
    free(title);
    char *text = td_format("%s. %s", c->summary, c->details);
    for (td_str paragraphs = td_str_of(text); paragraphs.len;) {
        putchar('\n');
        print_wrapped(0, 0, td_str_cut(&paragraphs, '\n'));
    }
    free(text);
    print_flags(c, share);
    print_heading("Examples");
    for (size_t i = 0; i < TD_MAX_EXAMPLES && c->examples[i].line; i++)
        print_example(&c->examples[i]);
    if (c->settings && share == TD_COMMON_FLAGS)
        printf("\nIt takes the server's other flags too: 'torchd help %s --all'.\n",
               td_command_word(c));
}
