#include "archive/names.h"

#include <archive_entry.h>
#include <stdlib.h>

#include "base/text.h"

/* macOS stores é as e and an accent, which nobody types. libarchive composes what it converts. */
static char *composed(const char *name) {
    struct archive_entry *entry = archive_entry_new();
    bool ok = entry && archive_entry_update_pathname_utf8(entry, name);
    const char *result = ok ? archive_entry_pathname(entry) : NULL;
    char *copy = td_strdup(result ? result : name);
    archive_entry_free(entry);
    return copy;
}

char *td_plain_name(const char *name) {
    if (!name) return NULL;
    td_buf text = {0};
    bool is_ascii = true;
    for (const char *c = name; *c; c++) {
        td_buf_add(&text, *c == '\\' ? "/" : c, 1);
        is_ascii &= !(*c & 0x80);
    }
    bool is_utf8 = td_str_is_utf8(td_buf_str(&text)) || td_text_recode(&text, "CP437");
    char *plain =
        is_utf8 && !is_ascii ? composed(td_buf_cstr(&text)) : td_str_dup(td_buf_str(&text));
    td_buf_fini(&text);
    return plain;
}

bool td_names_match(const char *a, const char *b) {
    char *first = td_plain_name(a), *second = td_plain_name(b);
    bool match = td_str_is_i(td_str_of(first), second);
    free(first);
    free(second);
    return match;
}

bool td_is_desktop_litter(const char *path) {
    static const char *const names[] = {"__MACOSX", ".DS_Store", "Thumbs.db", "desktop.ini"};
    for (td_str rest = td_str_of(path); rest.len;) {
        td_str part = td_str_cut(&rest, '/');
        if (td_str_starts_i(part, "._")) return true;
        for (size_t i = 0; i < TD_COUNT(names); i++)
            if (td_str_is_i(part, names[i])) return true;
    }
    return false;
}
