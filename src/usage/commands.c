#include "usage/commands.h"

#include "base/guess.h"
#include "base/mem.h"
#include "base/text.h"

const td_command *td_command_named(td_str name) {
    for (const td_command *c = td_commands; c < td_commands + TD_COMMAND_COUNT; c++)
        if (c->name && td_str_is(name, c->name)) return c;
    return NULL;
}

const td_command *td_command_linked(td_str link) {
    for (const td_command *c = td_commands; c < td_commands + TD_COMMAND_COUNT; c++)
        if (c->link && td_str_is(link, c->link)) return c;
    return NULL;
}

const td_command *td_command_topic(td_str word) {
    if (td_text_is_among(word, "start stop")) return &td_commands[TD_COMMAND_TORCHSERVE];
    const td_command *c = td_command_named(word);
    return c ? c : td_command_linked(word);
}

const char *td_command_word(const td_command *c) {
    return c->name ? c->name : c->link;
}

char *td_command_title(const td_command *c, bool by_link) {
    return c->link && (by_link || !c->name) ? td_strdup(c->link) : td_format("torchd %s", c->name);
}

const char *td_command_suggest(td_str typed) {
    static const char *const flags[] = {"--start", "--stop", "--version"};
    td_guess guess = {.typed = typed};
    for (const td_command *c = td_commands; c < td_commands + TD_COMMAND_COUNT; c++) {
        if (td_text_is_among(typed, c->synonyms)) return c->name;
        td_guess_offer_or_start(&guess, c->name);
    }
    for (size_t i = 0; i < TD_COUNT(flags); i++) {
        td_guess_offer(&guess, flags[i] + 2);
        if (guess.best == flags[i] + 2) guess.best = flags[i];
    }
    return guess.best;
}

static td_option option_of_setting(td_setting id, td_door door) {
    const td_setting_row *row = &td_setting_rows[id];
    const char *fallback = td_setting_default(id, door);
    return (td_option){.flag = row->flag,
                       .alias = row->alias,
                       .metavar = row->metavar,
                       .choices = row->choices,
                       .fallback = row->type != TD_TYPE_BOOL && *fallback ? fallback : NULL,
                       .help = row->help};
}

static bool is_offered(const td_command *c, td_setting id, td_flag_share share) {
    td_str flag = td_str_of(td_setting_rows[id].flag);
    if (!flag.len || id == TD_S_HELP) return false;
    for (size_t i = 0; i < c->option_count; i++)
        if (td_str_is(flag, c->options[i].flag)) return false;
    bool is_torchserves = id >= TD_S_VERSION && id <= TD_S_FOREGROUND;
    return td_text_is_among(flag, c->settings) || (share == TD_ALL_FLAGS && !is_torchserves);
}

td_option *td_command_flags(const td_command *c, td_flag_share share, size_t *count) {
    td_option *flags = td_calloc(c->option_count + TD_SETTING_COUNT, sizeof *flags);
    for (*count = 0; *count < c->option_count; ++*count) flags[*count] = c->options[*count];
    const char *group = NULL;
    for (td_setting id = 0; c->settings && id < TD_SETTING_COUNT; id++) {
        if (id && td_setting_rows[id].group) group = td_setting_rows[id].group;
        if (!is_offered(c, id, share)) continue;
        flags[*count] = option_of_setting(id, c->door);
        flags[(*count)++].group = share == TD_ALL_FLAGS ? group : NULL;
        group = NULL;
    }
    return flags;
}
