#include "archive/lone.h"

#include <stdlib.h>

#include "archive/runner.h"
#include "base/fs.h"

static bool is_archive(const char *name) {
    return td_str_ends_i(td_str_of(name), ".mar");
}

static bool is_manifest_folder(const char *name) {
    return td_str_is_i(td_str_of(name), "MAR-INF");
}

char *td_lone_archive(const char *dir) {
    if (!td_is_dir(dir) || td_holds_python(dir)) return NULL;
    char *name = td_only_entry(dir, is_archive), *manifest = td_only_entry(dir, is_manifest_folder);
    char *path = name && !manifest ? td_format("%s/%s", dir, name) : NULL;
    free(name);
    free(manifest);
    return path;
}
