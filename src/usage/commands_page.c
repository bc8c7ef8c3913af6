/* docs/commands.md */
#include <stdio.h>
#include <stdlib.h>

#include "usage/pages.h"

static void print_cell(td_str text, const char *quote) {
    printf("| %s", quote);
    for (size_t i = 0; i < text.len; i++) printf(text.ptr[i] == '|' ? "\\%c" : "%c", text.ptr[i]);
    printf("%s ", quote);
}

static void print_row(td_str term, td_str meaning) {
    print_cell(term, "`");
    print_cell(meaning, "");
    puts("|");
}

static void print_paragraphs(const char *text) {
    for (td_str rest = td_str_of(text); rest.len;) {
        td_str paragraph = td_str_cut(&rest, '\n');
        printf("\n%.*s\n", TD_STR_ARG(paragraph));
    }
}

static void print_flags(const td_command *c) {
    size_t count = 0;
    td_option *flags = td_command_flags(c, TD_COMMON_FLAGS, &count);
    if (count) puts("\n| Flag | Meaning [default] |\n|---|---|");
    for (size_t i = 0; i < count; i++) {
        td_buf names = {0}, meaning = {0};
        td_option_add_names(&names, &flags[i]);
        td_option_add_meaning(&meaning, &flags[i]);
        print_row(td_buf_str(&names), td_buf_str(&meaning));
        td_buf_fini(&names);
        td_buf_fini(&meaning);
    }
    free(flags);
    if (c->settings) puts("\nIt takes the flags of the other [settings](settings.md) too.");
}

static void print_command(const td_command *c) {
    char *title = td_command_title(c, false);
    printf("\n## `%s`\n\n```text\n", title);
    for (size_t i = 0; i < TD_MAX_FORMS && c->forms[i]; i++) printf("%s %s\n", title, c->forms[i]);
    free(title);
    printf("```\n\n%s.", c->summary);
    print_paragraphs(c->details);
    print_flags(c);
    /* Not `sh`, which marks the manual's commands that run as they stand. */
    puts("\n```text");
    for (size_t i = 0; i < TD_MAX_EXAMPLES && c->examples[i].line; i++)
        printf("# %s\n%s\n", c->examples[i].what, c->examples[i].line);
    puts("```");
}

static void print_definitions(const char *heading, const char *kind, const td_definition *rows) {
    printf("\n## %s\n\n| %s | Meaning |\n|---|---|\n", heading, kind);
    for (; rows->term; rows++) print_row(td_str_of(rows->term), td_str_of(rows->meaning));
}

static void print_index(void) {
    puts("| Command | What it does |\n|---|---|");
    for (const td_command *c = td_commands; c < td_commands + TD_COMMAND_COUNT; c++) {
        char *title = td_command_title(c, false);
        printf("| [`%s`](#%s%s) | %s |\n", title, c->name ? "torchd-" : "", td_command_word(c),
               c->summary);
        free(title);
    }
}

void td_print_commands_page(void) {
    puts("# Commands\n\nThis page is the output of `torchd reference commands`. `torchd help "
         "COMMAND` and `man torchd` say the same.\n");
    print_index();
    for (td_command_id id = 0; id < TD_COMMAND_COUNT; id++) print_command(&td_commands[id]);
    print_definitions("Exit status", "Status", td_exit_statuses);
    print_definitions("Environment", "Variable", td_command_variables);
    puts("\n## Terminals");
    print_paragraphs(td_terminal_notes);
}
