#include "archive/fingerprint.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <zlib.h>

#include "archive/runner.h"
#include "base/fs.h"

enum { MAX_ENTRIES = 10000, MAX_DEPTH = 8 };

typedef struct {
    uLong sum;
    unsigned entries;
} survey;

static bool is_python(const char *name) {
    return td_str_ends_i(td_str_of(name), ".py");
}

/* Not everything: a handler's folder is also where it writes its logs and caches. */
static bool is_part(const char *name) {
    static const char *const suffixes[] = {".yaml", ".yml", ".json", ".pth", ".safetensors"};
    for (size_t i = 0; i < TD_COUNT(suffixes); i++)
        if (td_str_ends_i(td_str_of(name), suffixes[i])) return true;
    return td_runs_alone(name);
}

static void add_file(survey *s, const char *path, const struct stat *info) {
    const int64_t facts[] = {info->st_size, info->st_mtim.tv_sec, info->st_mtim.tv_nsec,
                             (int64_t)info->st_ino};
    s->sum = crc32_z(s->sum, (const Bytef *)path, strlen(path));
    s->sum = crc32_z(s->sum, (const Bytef *)facts, sizeof facts);
}

static void add_folder(survey *s, const char *dir, bool (*counts)(const char *), int depth) {
    td_listing listing;
    td_error ignored;
    td_list_dir(dir, &listing, &ignored);
    for (size_t i = 0; i < listing.count && s->entries++ < MAX_ENTRIES; i++) {
        char *path = td_format("%s/%s", dir, listing.names[i]);
        struct stat info;
        bool exists = stat(path, &info) == 0;
        if (exists && S_ISDIR(info.st_mode) && depth > 1) add_folder(s, path, counts, depth - 1);
        if (exists && S_ISREG(info.st_mode) && counts(listing.names[i])) add_file(s, path, &info);
        free(path);
    }
    td_listing_fini(&listing);
}

uint64_t td_fingerprint(const char *path) {
    survey s = {0};
    struct stat info;
    if (td_is_dir(path)) {
        add_folder(&s, path, is_part, MAX_DEPTH);
    } else if (stat(path, &info) == 0) {
        add_file(&s, path, &info);
        char *dir = td_dir_name(path);
        if (is_python(path)) add_folder(&s, dir, is_python, 1);
        free(dir);
    }
    return (uint64_t)s.sum + 1;
}
