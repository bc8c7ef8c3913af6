/* The tables for people. All print to standard output. */
#pragma once

#include "base/buf.h"
#include "usage/commands.h"

/* help.c: for a terminal, or a pipe. */
void td_print_overview(void);
void td_print_help(const td_command *c, bool by_link, td_flag_share share);
/* Adds a flag's names and the word for its value, as in "--output, -o FILE". */
void td_option_add_names(td_buf *out, const td_option *o);
/* Adds its help, with its choices and its fallback. */
void td_option_add_meaning(td_buf *out, const td_option *o);

void td_print_man_page(void);
/* These two are Markdown. */
void td_print_commands_page(void);
void td_print_settings_page(void);
