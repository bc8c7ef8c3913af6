/* The log configuration of TorchServe's C++ workers. Its syntax has changed between releases, but
 * in each the level is a word of its own, and nothing else in it applies here. */
#include <ctype.h>

#include "base/fs.h"
#include "base/log.h"
#include "config/sources.h"

static const char *level_named(td_str word) {
    static const struct {
        const char *word, *level;
    } levels[] = {
        {"TRACE", "debug"}, {"DEBUG", "debug"}, {"DBG", "debug"},
        {"INFO", "info"},   {"WARN", "warn"},   {"WARNING", "warn"},
        {"ERROR", "error"}, {"ERR", "error"},   {"FATAL", "error"},
    };
    for (size_t i = 0; i < TD_COUNT(levels); i++)
        if (td_str_is_i(word, levels[i].word)) return levels[i].level;
    return NULL;
}

/* So that a file_path of logs/error.log names no level. */
static bool is_in_word(char c) {
    return isalnum((unsigned char)c) || c == '_' || c == '/' || c == '.' || c == '-';
}

static const char *first_level(td_str line) {
    for (size_t from = 0, to = 0; from < line.len; from = ++to) {
        while (to < line.len && is_in_word(line.ptr[to])) to++;
        const char *level = level_named((td_str){line.ptr + from, to - from});
        if (level) return level;
    }
    return NULL;
}

const char *td_native_log_level(const td_settings *s) {
    const char *path = td_text(s, TD_S_NATIVE_LOG_CONFIG), *level = NULL;
    if (!*path) return NULL;
    td_buf text = {0};
    td_error err;
    if (td_read_text(path, &text, &err))
        td_fail(&err, TD_INVALID, "%s names no level; write one as 'min_level: WARN'", path);
    for (td_str rest = td_buf_str(&text); rest.len && !level;) {
        td_str line = td_str_cut(&rest, '\n');
        level = first_level(td_str_cut(&line, '#'));
    }
    if (!level) td_log(TD_WARN, "--cpp-log-config is ignored: %s", err.message);
    td_buf_fini(&text);
    return level;
}
