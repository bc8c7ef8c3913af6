/* The table of commands. A row gives a command's forms, flags and examples; parsing, help,
 * completion, the man page and docs/commands.md all derive from it. In its texts, `this` is code.
 */
#pragma once

#include "base/str.h"
#include "config/table.h"
#include "usage/options.h"

/* The release whose commands ours stand in for. */
#define TD_TORCHSERVE_VERSION "0.12.0"

typedef enum {
    TD_COMMAND_SERVE,
    TD_COMMAND_TORCHSERVE,
    TD_COMMAND_MODELS,
    TD_COMMAND_PREDICT,
    TD_COMMAND_CHECK,
    TD_COMMAND_BENCH,
    TD_COMMAND_EXPORT,
    TD_COMMAND_ARCHIVE,
    TD_COMMAND_WORKFLOW_ARCHIVER,
    TD_COMMAND_DOCTOR,
    TD_COMMAND_CONFIG,
    TD_COMMAND_COMPAT,
    TD_COMMAND_COMPLETION,
    TD_COMMAND_REFERENCE,
    TD_COMMAND_HELP,
    TD_COMMAND_COUNT,
} td_command_id;

enum { TD_MAX_FORMS = 2, TD_MAX_EXAMPLES = 5, TD_MAX_OPERANDS = 2 };

/* What a shell can offer for a word. */
typedef enum { TD_WORD_FREE, TD_WORD_FILE, TD_WORD_FOLDER, TD_WORD_COMMAND } td_word_kind;

typedef struct {
    const char *name;    /* as in the forms; NULL past the last */
    const char *choices; /* "a|b|c", or NULL */
    td_word_kind kind;
    bool required;
    bool repeats;
} td_operand;

typedef struct {
    const char *what, *line;
} td_example;

typedef struct {
    const char *group;    /* starts a section of the overview */
    const char *name;     /* after `torchd`, or NULL */
    const char *link;     /* a name of the binary that runs this command, or NULL */
    const char *synonyms; /* what others call it, for "did you mean"; separated by spaces */
    const char *summary;
    const char *forms[TD_MAX_FORMS]; /* what follows its name */
    const char *details;             /* a line feed parts paragraphs */
    td_operand operands[TD_MAX_OPERANDS];
    const td_option *options;
    size_t option_count;
    /* If not NULL, it also takes every flag of the settings table, and its help shows these.
     * Separated by spaces. */
    const char *settings;
    td_door door;
    td_example examples[TD_MAX_EXAMPLES];
} td_command;

extern const td_command td_commands[TD_COMMAND_COUNT];

/* A term of the pages, and what it means. Both tables end with a row of zeros. */
typedef struct {
    const char *term, *meaning;
} td_definition;

extern const td_definition td_exit_statuses[], td_command_variables[];
extern const char td_tagline[], td_terminal_notes[];

/* NULL if there is none. */
const td_command *td_command_named(td_str name);
const td_command *td_command_linked(td_str link);
/* By either name, as `torchd help` takes it. */
const td_command *td_command_topic(td_str word);
/* The word that `torchd help` knows it by. */
const char *td_command_word(const td_command *c);
/* A new string, such as "torchd serve". `by_link` prefers the link's name. */
char *td_command_title(const td_command *c, bool by_link);
/* What to type after `torchd` in place of `typed`, or NULL. */
const char *td_command_suggest(td_str typed);

typedef enum { TD_COMMON_FLAGS, TD_ALL_FLAGS } td_flag_share;

/* A new array of its own options, and then of the settings that it takes, without --help. */
td_option *td_command_flags(const td_command *c, td_flag_share share, size_t *count);
