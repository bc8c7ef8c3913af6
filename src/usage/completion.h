/* Shell completion. A shell's script only asks `torchd __complete WORD...`, so that all shells
 * offer the same, and a script that was saved stays right after an upgrade. Both print to standard
 * output.
 */
#pragma once

#define TD_COMPLETE_WORD "__complete"

/* In the order of `torchd completion`'s choices. */
typedef enum { TD_BASH, TD_ZSH, TD_FISH } td_shell;

void td_print_completion_script(td_shell shell);
/* `words` follow `torchd`, and the last is the one at the cursor. The first line is "files",
 * "folders" or "words". Each further one is a word that fits, a tab, and what it means. */
void td_print_completions(int count, char *const *words);
