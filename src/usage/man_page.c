/* torchd(1), in the man macros. */
#include <stdio.h>
#include <stdlib.h>

#include "usage/pages.h"

/* Of the source's lines; mandoc asks for at most 80 bytes. */
enum { LINE_BYTES = 78 };

/* Else the formatter would take these as its own, or print dashes and quotes that no shell reads.
 */
static void add_escaped(td_buf *out, td_str text, bool *in_code) {
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        const char *escape = c == '-'    ? "\\-"
                             : c == '\\' ? "\\e"
                             : c == '\'' ? "\\(aq"
                             : c == '~'  ? "\\(ti"
                             : c == '`'  ? ((*in_code = !*in_code) ? "\\fB" : "\\fR")
                                         : NULL;
        if (c == '.' && i == 0) td_buf_add_str(out, TD_STR("\\&"));
        td_buf_add_str(out, escape ? td_str_of(escape) : (td_str){&c, 1});
    }
}

/* `before` and `after` are markup. */
static void print_line(const char *before, td_str text, const char *after) {
    td_buf line = {0};
    add_escaped(&line, text, &(bool){false});
    printf("%s%s%s\n", before, td_buf_cstr(&line), after);
    td_buf_fini(&line);
}

static void print_paragraph(td_str words) {
    bool in_code = false;
    for (size_t column = 0; words.len;) {
        td_buf word = {0};
        add_escaped(&word, td_str_cut(&words, ' '), &in_code);
        if (column) putchar(column + 1 + word.len > LINE_BYTES ? '\n' : ' ');
        column = column && column + 1 + word.len <= LINE_BYTES ? column + 1 + word.len : word.len;
        fputs(td_buf_cstr(&word), stdout);
        td_buf_fini(&word);
    }
    putchar('\n');
}

static void print_paragraphs(const char *text) {
    for (td_str rest = td_str_of(text); rest.len;) {
        print_paragraph(td_str_cut(&rest, '\n'));
        if (rest.len) puts(".PP");
    }
}

static void print_item(td_str term, td_str meaning) {
    print_line(".TP\n\\fB", term, "\\fR");
    print_paragraph(meaning);
}

static void print_flags(const td_command *c, td_flag_share share) {
    size_t count = 0;
    td_option *flags = td_command_flags(c, share, &count);
    for (const td_option *o = flags; o < flags + count; o++) {
        if (o->group) print_line(".SS ", td_str_of(o->group), "");
        td_buf names = {0}, meaning = {0};
        td_option_add_names(&names, o);
        td_option_add_meaning(&meaning, o);
        print_item(td_buf_str(&names), td_buf_str(&meaning));
        td_buf_fini(&names);
        td_buf_fini(&meaning);
    }
    free(flags);
}

static void print_command(const td_command *c) {
    char *title = td_command_title(c, false);
    print_line(".SS ", td_str_of(title), "");
    for (size_t i = 0; i < TD_MAX_FORMS && c->forms[i]; i++) {
        char *form = td_format("`%s` %s", title, c->forms[i]);
        if (i) puts(".br");
        print_paragraph(td_str_of(form));
        free(form);
    }
    char *text = td_format("%s. %s%s", c->summary, c->details,
                           c->settings ? "\nIt takes the flags under SERVER FLAGS too." : "");
    puts(".PP");
    print_paragraphs(text);
    free(text);
    free(title);
    print_flags(c, TD_COMMON_FLAGS);
    puts(".PP\n.RS 4\n.nf");
    for (size_t i = 0; i < TD_MAX_EXAMPLES && c->examples[i].line; i++) {
        print_line("# ", td_str_of(c->examples[i].what), "");
        print_line("", td_str_of(c->examples[i].line), "");
    }
    puts(".fi\n.RE");
}

static void print_definitions(const char *section, const td_definition *rows) {
    printf(".SH %s\n", section);
    for (; rows->term; rows++) print_item(td_str_of(rows->term), td_str_of(rows->meaning));
}

void td_print_man_page(void) {
    /* A fixed date, so that the same source gives the same page. */
    printf(".TH TORCHD 1 2027-01-01 \"torchd " TORCHD_VERSION "\" \"User Commands\"\n"
           ".nh\n.ad l\n.SH NAME\ntorchd \\- %s\n"
           ".SH SYNOPSIS\n.B torchd\n.I COMMAND\n.RI [ ARGUMENTS ]\n.SH DESCRIPTION\n",
           td_tagline);
    print_paragraphs("torchd is a model server, and a replacement for TorchServe. A value in "
                     "square brackets after a flag's description is its default.");
    puts(".PP");
    print_paragraphs(td_terminal_notes);
    puts(".SH COMMANDS");
    for (td_command_id id = 0; id < TD_COMMAND_COUNT; id++) print_command(&td_commands[id]);
    puts(".SH SERVER FLAGS");
    print_paragraphs("The defaults are those of `torchd serve`. `torchd reference` prints those of "
                     "`torchserve` too, and the settings that have no flag.");
    print_flags(&td_commands[TD_COMMAND_SERVE], TD_ALL_FLAGS);
    print_definitions("ENVIRONMENT", td_command_variables);
    print_definitions("EXIT STATUS", td_exit_statuses);
}
