#include "usage/completion.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/mem.h"
#include "usage/commands.h"

/* The word at the cursor. In `--flag=value`, the first part stays in front of each offer. */
typedef struct {
    td_str kept, typed;
} cursor;

static void offer(const cursor *at, td_str word, const char *meaning) {
    if (!word.len || word.len < at->typed.len ||
        memcmp(word.ptr, at->typed.ptr, at->typed.len) != 0)
        return;
    /* Its first clause is all that a menu has room for. */
    td_str brief = {meaning, strcspn(meaning, ";")};
    const char *stop = strstr(meaning, ". ");
    if (stop) brief.len = TD_MIN(brief.len, (size_t)(stop - meaning));
    printf("%.*s%.*s\t%.*s\n", TD_STR_ARG(at->kept), TD_STR_ARG(word), TD_STR_ARG(brief));
}

static void offer_kind(const cursor *at, td_word_kind kind, const char *choices) {
    puts(kind == TD_WORD_FILE ? "files" : kind == TD_WORD_FOLDER ? "folders" : "words");
    for (td_str rest = td_str_of(choices); rest.len;) offer(at, td_str_cut(&rest, '|'), "");
    for (td_command_id id = 0; kind == TD_WORD_COMMAND && id < TD_COMMAND_COUNT; id++)
        offer(at, td_str_of(td_command_word(&td_commands[id])), td_commands[id].summary);
}

static td_word_kind kind_of_value(const char *metavar) {
    static const char *const files[] = {"FILE", "PATH", "MODEL", "HANDLER", "LIST", "TEMPLATE"};
    if (strcmp(metavar, "DIR") == 0 || strcmp(metavar, "FOLDER") == 0) return TD_WORD_FOLDER;
    for (size_t i = 0; i < TD_COUNT(files); i++)
        if (strstr(metavar, files[i])) return TD_WORD_FILE;
    return TD_WORD_FREE;
}

typedef struct {
    const td_command *command;
    td_option *flags;
    size_t flag_count, operand_count;
    const td_option *open; /* the flag that waits for a value */
    bool has_value;        /* and takes more, as a list does */
} line;

static const td_option *find_with_value(const line *l, td_str name) {
    for (const td_option *o = l->flags; o < l->flags + l->flag_count; o++)
        if (o->metavar && (td_str_is(name, o->flag) || (o->alias && td_str_is(name, o->alias))))
            return o;
    return NULL;
}

/* bash makes three words of `--flag=value`, and of `http://host`. */
static bool is_joint(const char *word) {
    return *word && !word[strspn(word, "=:@")];
}

/* Of a value that is in pieces, the last stands for the whole. */
static void read_word(line *l, const char *word, const char *next) {
    if (is_joint(word) || (is_joint(next) && word[0] != '-')) return;
    if (word[0] == '-' && word[1]) {
        l->open = find_with_value(l, td_str_of(word));
        l->has_value = false;
    } else if (!l->open) {
        l->operand_count++;
    } else {
        l->has_value = true;
        td_str metavar = td_str_of(l->open->metavar);
        if (!td_str_ends_i(metavar, "...") || td_str_ends_i(metavar, ",...")) l->open = NULL;
    }
}

static const td_operand *next_operand(const line *l) {
    const td_operand *o = l->command->operands;
    for (size_t i = 0; i < l->operand_count && !o->repeats; i++)
        if (++o == l->command->operands + TD_MAX_OPERANDS) return NULL;
    return o->name ? o : NULL;
}

static void complete_command(line *l, cursor at) {
    const char *equals = at.typed.ptr[0] == '-' ? strchr(at.typed.ptr, '=') : NULL;
    bool is_flag = at.typed.ptr[0] == '-' && !equals;
    const td_operand *operand = equals ? NULL : next_operand(l);
    if (equals) {
        l->open = find_with_value(l, (td_str){at.typed.ptr, (size_t)(equals - at.typed.ptr)});
        at = (cursor){{at.typed.ptr, (size_t)(equals + 1 - at.typed.ptr)}, td_str_of(equals + 1)};
    }
    if (l->open && !(is_flag && l->has_value)) {
        offer_kind(&at, kind_of_value(l->open->metavar), l->open->choices);
    } else if (operand && !is_flag) {
        offer_kind(&at, operand->kind, operand->choices);
    } else {
        puts("words");
        if (equals) return;
        for (size_t i = 0; i < l->flag_count; i++)
            offer(&at, td_str_of(l->flags[i].flag), l->flags[i].help);
        offer(&at, TD_STR("--help"), "Print the help");
    }
}

void td_print_completions(int count, char *const *words) {
    const char *last = count ? words[count - 1] : "";
    cursor at = {.typed = td_str_of(is_joint(last) ? "" : last)};
    bool starts_with_flag = count && words[0][0] == '-';
    line l = {.command = starts_with_flag ? &td_commands[TD_COMMAND_TORCHSERVE]
                         : count > 1      ? td_command_named(td_str_of(words[0]))
                                          : NULL};
    if (!l.command) {
        puts("words");
        for (td_command_id id = 0; count <= 1 && id < TD_COMMAND_COUNT; id++)
            offer(&at, td_str_of(td_commands[id].name), td_commands[id].summary);
        return;
    }
    l.flags =
        td_command_flags(l.command, count == 1 ? TD_COMMON_FLAGS : TD_ALL_FLAGS, &l.flag_count);
    for (int i = !starts_with_flag; i < count - 1; i++) read_word(&l, words[i], words[i + 1]);
    complete_command(&l, at);
    free(l.flags);
}
