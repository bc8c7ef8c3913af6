/* What each shell needs in order to ask for completions. */
#include <stdio.h>

#include "usage/completion.h"

/* clang-format off */
static const char *const scripts[] = {
    [TD_BASH] =
    "# Completion for torchd in bash.\n"
    "_torchd() {\n"
    "    local program=${COMP_WORDS[0]/#\\~\\//$HOME/} lines\n"
    "    mapfile -t lines < <(\"$program\" " TD_COMPLETE_WORD " \"${COMP_WORDS[@]:1:COMP_CWORD}\" 2>/dev/null)\n"
    "    case ${lines[0]-} in\n"
    "    files) compopt -o default ;;\n"
    "    folders) compopt -o dirnames ;;\n"
    "    esac\n"
    "    lines=(\"${lines[@]:1}\")\n"
    "    COMPREPLY=(\"${lines[@]%%$'\\t'*}\")\n"
    "}\n"
    "complete -F _torchd torchd\n",

    [TD_ZSH] =
    "#compdef torchd\n"
    "_torchd() {\n"
    "    local program=${${(Q)words[1]}/#\\~\\//$HOME/} tab=$'\\t'\n"
    "    local -a lines found\n"
    "    lines=(\"${(@f)$($program " TD_COMPLETE_WORD " \"${(@Q)words[2,CURRENT]}\" 2>/dev/null)}\")\n"
    "    case $lines[1] in\n"
    "    files) compset -P 1 '*='; _files ;;\n"
    "    folders) compset -P 1 '*='; _files -/ ;;\n"
    "    *) found=(\"${(@)lines[2,-1]/$tab/:}\"); _describe torchd found ;;\n"
    "    esac\n"
    "}\n"
    "# Either zsh has loaded this file from its fpath, or it is being sourced.\n"
    "if [[ $funcstack[1] == _torchd ]]; then _torchd \"$@\"; else compdef _torchd torchd; fi\n",

    [TD_FISH] =
    "# Completion for torchd in fish.\n"
    "function __torchd_ask\n"
    "    set -l words (commandline -opc)\n"
    "    set -l program (string replace -r '^~/' $HOME/ -- $words[1])\n"
    "    set -e words[1]\n"
    "    set -l current (commandline -ct)\n"
    "    command $program " TD_COMPLETE_WORD " $words \"$current\" 2>/dev/null\n"
    "end\n"
    "complete -c torchd -f -a '(__torchd_ask)[2..]'\n"
    "complete -c torchd -n 'contains -- files (__torchd_ask)[1]' -F\n"
    "complete -c torchd -n 'contains -- folders (__torchd_ask)[1]' -a '(__fish_complete_directories)'\n",
};
/* clang-format on */

void td_print_completion_script(td_shell shell) {
    fputs(scripts[shell], stdout);
}
