#include "archive/contents.h"

#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "archive/names.h"
#include "base/fs.h"
#include "base/sniff.h"
#include "base/text.h"

/* The folders that a walk is inside, innermost first. */
typedef struct trail {
    const struct stat *info;
    const struct trail *outer;
} trail;

TD_PRINTF(2, 3) static void warn(const td_contents *c, const char *format, ...) {
    td_buf text = {0};
    va_list args;
    va_start(args, format);
    td_buf_vprintf(&text, format, args);
    va_end(args);
    c->warn(td_buf_cstr(&text));
    td_buf_fini(&text);
}

static bool is_same(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_at(const struct stat *info, const char *path) {
    struct stat other;
    return stat(path, &other) == 0 && is_same(info, &other);
}

static const char *why_missing(const char *path) {
    if (strchr(path, '\r')) return "\nIt has a carriage return; save the script with LF line ends";
    if (strchr(path, '\\')) return "; write a path with /";
    return td_hidden_suffix_hint(path);
}

static bool look_at(const char *path, struct stat *info, td_error *err) {
    if (stat(path, info) == 0) return true;
    if (errno == ENOENT)
        return td_fail(err, TD_INVALID, "File does not exist: %s%s", path, why_missing(path));
    return td_fail(err, TD_INVALID, "Cannot read %s: %s", path, strerror(errno));
}

static td_member *append(td_contents *c, td_str name) {
    if (c->count == c->room) {
        c->room = c->room * 2 + 16;
        c->members = td_realloc(c->members, c->room * sizeof *c->members);
    }
    td_member *m = &c->members[c->count];
    *m = (td_member){.name = td_arena_copy(&c->strings, name).ptr, .order = c->count++};
    return m;
}

static bool add_file(td_contents *c, const char *path, const struct stat *info, td_str name,
                     td_error *err) {
    if (!S_ISREG(info->st_mode))
        return td_fail(err, TD_INVALID, "%s is %s", path,
                       S_ISDIR(info->st_mode) ? "a directory; pass it in --extra-files"
                                              : "a pipe, socket or device; only files are packed");
    if (!td_str_is_utf8(name))
        return td_fail(err, TD_INVALID, "The name of %s is not UTF-8; rename it", path);
    /* A web page may be a file that the handler wants. */
    const char *verdict = td_sniff_file(path, TD_SNIFF_STAND_INS);
    if (verdict && !td_str_ends_i(name, ".html") && !td_str_ends_i(name, ".htm"))
        warn(c, "%s %s", path, verdict);
    append(c, name)->source = td_arena_copy(&c->strings, td_str_of(path)).ptr;
    return true;
}

bool td_contents_add_file(td_contents *c, const char *path, td_error *err) {
    struct stat info;
    return look_at(path, &info, err) && add_file(c, path, &info, td_base_name(path), err);
}

void td_contents_add_text(td_contents *c, const char *name, td_str text) {
    append(c, td_str_of(name))->text = td_arena_copy(&c->strings, text);
}

static bool is_clutter(const char *folder) {
    return folder[0] == '.' || strcmp(folder, "__pycache__") == 0;
}

/* `prefix` is where the folder's files go in the archive; empty for the root. */
static bool add_folder(td_contents *c, const char *path, const char *prefix, const trail *here,
                       td_error *err) {
    for (const trail *t = here->outer; t; t = t->outer)
        if (is_same(t->info, here->info))
            return td_fail(err, TD_INVALID, "%s links to a folder that holds it; remove the link",
                           path);
    DIR *dir = opendir(path);
    if (!dir) return td_fail(err, TD_INVALID, "Cannot list %s: %s", path, strerror(errno));
    bool ok = true;
    while (ok) {
        errno = 0;
        const struct dirent *entry = readdir(dir);
        if (!entry) {
            ok = !errno || td_fail(err, TD_INVALID, "Cannot list %s: %s", path, strerror(errno));
            break;
        }
        if (td_is_desktop_litter(entry->d_name)) continue;
        char *inner = td_format("%s/%s", path, entry->d_name);
        char *name = td_format("%s%s%s", prefix, *prefix ? "/" : "", entry->d_name);
        struct stat info;
        ok = look_at(inner, &info, err);
        if (ok && !is_at(&info, c->target)) {
            if (!S_ISDIR(info.st_mode)) {
                ok = add_file(c, inner, &info, td_str_of(name), err);
            } else if (!is_clutter(entry->d_name)) {
                ok = add_folder(c, inner, name, &(trail){&info, here}, err);
            }
        }
        free(inner);
        free(name);
    }
    closedir(dir);
    return ok;
}

static bool keep_path(const char *path, td_buf *name, td_error *err) {
    bool inside = path[0] != '/';
    for (td_str rest = td_str_of(path); inside && rest.len;) {
        td_str part = td_str_cut(&rest, '/');
        inside = !td_str_is(part, "..");
        if (part.len && !td_str_is(part, "."))
            td_buf_printf(name, "%s%.*s", name->len ? "/" : "", TD_STR_ARG(part));
    }
    return inside ||
           td_fail(err, TD_INVALID,
                   "--keep-paths cannot keep %s; give a relative path without '..'", path);
}

static bool add_extra(td_contents *c, const char *path, bool keep_paths, td_error *err) {
    struct stat info;
    if (!look_at(path, &info, err)) return false;
    if (is_at(&info, c->target)) return true;
    td_buf name = {0};
    bool ok = !keep_paths || keep_path(path, &name, err);
    if (ok && S_ISDIR(info.st_mode)) {
        ok = add_folder(c, path, td_buf_cstr(&name), &(trail){&info, NULL}, err);
    } else if (ok) {
        ok = add_file(c, path, &info, keep_paths ? td_buf_str(&name) : td_base_name(path), err);
    }
    td_buf_fini(&name);
    return ok;
}

static bool add_matches(td_contents *c, const char *pattern, bool keep_paths, td_error *err) {
    glob_t found = {0};
    if (glob(pattern, GLOB_NOESCAPE, NULL, &found) != 0)
        warn(c, "Given wildcard pattern did not match any file: %s", pattern);
    bool ok = true;
    for (size_t i = 0; ok && i < found.gl_pathc; i++) {
        /* C's glob lets ".*" match these two; Python's does not. */
        td_str base = td_base_name(found.gl_pathv[i]);
        if (td_str_is(base, ".") || td_str_is(base, "..")) continue;
        ok = add_extra(c, found.gl_pathv[i], keep_paths, err);
    }
    globfree(&found);
    return ok;
}

bool td_contents_add_extras(td_contents *c, const char *list, bool keep_paths, td_error *err) {
    bool ok = true;
    for (td_str rest = td_str_of(list); ok && rest.len;) {
        td_str typed = td_str_cut(&rest, ',');
        char *item = td_str_dup(typed);
        if (!td_is_file(item) && !td_is_dir(item)) { /* as in "a.txt, b.txt" */
            free(item);
            item = td_str_dup(td_text_trim(typed));
        }
        if (strpbrk(item, "*?[") && !td_is_file(item) && !td_is_dir(item)) {
            ok = add_matches(c, item, keep_paths, err);
        } else if (*item) {
            ok = add_extra(c, item, keep_paths, err);
        }
        free(item);
    }
    return ok;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const td_member *)a)->name, ((const td_member *)b)->name);
}

static int by_name_then_order(const void *a, const void *b) {
    size_t first = ((const td_member *)a)->order, second = ((const td_member *)b)->order;
    int names = by_name(a, b);
    return names ? names : (first > second) - (first < second);
}

static const char *origin(const td_member *m) {
    return m->source ? m->source : "the new manifest";
}

static void report_loss(const td_contents *c, const td_member *lost, const td_member *kept) {
    struct stat info;
    if (lost->source && kept->source && stat(lost->source, &info) == 0 &&
        is_at(&info, kept->source))
        return;
    warn(c, "%s is left out: %s has the same name in the archive, %s.%s", origin(lost),
         origin(kept), kept->name, kept->source ? " Rename one, or pass --keep-paths." : "");
}

static bool check_parents(const td_contents *c, const td_member *m, td_error *err) {
    char *parent = td_strdup(m->name);
    const td_member *file = NULL;
    for (char *slash; !file && (slash = strrchr(parent, '/'));) {
        *slash = '\0';
        file = bsearch(&(td_member){.name = parent}, c->members, c->count, sizeof *m, by_name);
    }
    free(parent);
    return !file || td_fail(err, TD_INVALID,
                            "%s would be both a file (%s) and the folder of %s. Rename one, or "
                            "pass --keep-paths.",
                            file->name, origin(file), origin(m));
}

bool td_contents_settle(td_contents *c, td_error *err) {
    if (c->count) qsort(c->members, c->count, sizeof *c->members, by_name_then_order);
    size_t kept = 0;
    for (size_t i = 0; i < c->count; i++) {
        const td_member *m = &c->members[i];
        if (i + 1 < c->count && by_name(m, m + 1) == 0) {
            report_loss(c, m, m + 1);
        } else {
            c->members[kept++] = *m;
        }
    }
    c->count = kept;
    for (size_t i = 0; i < c->count; i++)
        if (!check_parents(c, &c->members[i], err)) return false;
    return true;
}

void td_contents_fini(td_contents *c) {
    free(c->members);
    td_arena_fini(&c->strings);
    *c = (td_contents){0};
}
