/* From hf://OWNER/NAME[@REVISION]/FILE to a file in the hub's cache. */
#include "fetch/hub.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/url.h"

enum { COMMIT_CHARS = 40, MAX_PARTS = 999 };

typedef struct {
    td_hub hub;
    td_arena arena; /* holds every string here */
    const char *owner, *name, *revision, *file;
    const char *cache, *folder; /* the second is the model's, below the first */
    const char *commit;         /* once it is known */
    bool offline;
    const char *warning;
} fetching;

static const char *keep(fetching *f, td_str text) {
    return td_arena_copy(&f->arena, text).ptr;
}

/* Takes `text`. */
static const char *adopt(fetching *f, char *text) {
    const char *kept = keep(f, td_str_of(text));
    free(text);
    return kept;
}

#define TEXT(f, ...) adopt(f, td_format(__VA_ARGS__))

static bool is_name(const char *name) {
    for (const char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("._-", *c)) return false;
    return td_path_is_tame(name) && !strstr(name, "--");
}

static bool parse(fetching *f, const char *url, td_error *err) {
    td_str rest = td_str_of(url + strlen(TD_HUB_SCHEME));
    f->owner = keep(f, td_str_cut(&rest, '/'));
    td_str revision = td_str_cut(&rest, '/');
    f->name = keep(f, td_str_cut(&revision, '@'));
    /* As in refs%2Fpr%2F1. */
    int len = 0;
    char *decoded = curl_easy_unescape(NULL, keep(f, revision), 0, &len);
    f->revision = len ? keep(f, (td_str){decoded, (size_t)len}) : "main";
    curl_free(decoded);
    f->file = keep(f, rest);
    return (is_name(f->owner) && is_name(f->name) && td_path_is_tame(f->revision) &&
            td_path_is_tame(f->file)) ||
           td_fail(err, TD_INVALID,
                   "Name one file, as in hf://OWNER/NAME/FILE or hf://OWNER/NAME@REVISION/FILE");
}

static const char *expand_home(fetching *f, const char *path) {
    const char *home = td_variable("HOME", NULL);
    bool in_home = home && path[0] == '~' && (path[1] == '/' || !path[1]);
    return adopt(f, td_absolute_path(in_home ? TEXT(f, "%s%s", home, path + 1) : path));
}

/* A file's text without the space around it; "" if there is none. */
static const char *read_line(fetching *f, const char *path) {
    td_buf text = {0};
    td_error ignored;
    td_read_text(path, &text, &ignored);
    const char *line = keep(f, td_str_trim(td_buf_str(&text)));
    td_buf_fini(&text);
    return line;
}

static bool is_on(const char *variable) {
    td_str value = td_str_of(getenv(variable));
    return td_str_is(value, "1") || td_str_is_i(value, "true") || td_str_is_i(value, "yes") ||
           td_str_is_i(value, "on");
}

static bool read_environment(fetching *f, td_error *err) {
    const char *caches = td_variable("XDG_CACHE_HOME", NULL), *home = td_variable("HF_HOME", NULL);
    home = expand_home(f, home ? home : TEXT(f, "%s/huggingface", caches ? caches : "~/.cache"));
    const char *cache = td_variable("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE");
    f->cache = cache ? expand_home(f, cache) : TEXT(f, "%s/hub", home);
    f->folder = TEXT(f, "models--%s--%s", f->owner, f->name);
    f->offline = is_on("HF_HUB_OFFLINE");

    td_str endpoint = td_str_trim(td_str_of(td_variable("HF_ENDPOINT", NULL)));
    if (td_str_ends_i(endpoint, "/")) endpoint.len--;
    /* libcurl would guess http, and send the token in the clear. */
    if (endpoint.len && !td_str_starts_i(endpoint, "https://") &&
        !td_str_starts_i(endpoint, "http://"))
        return td_fail(err, TD_INVALID, "HF_ENDPOINT must start with https:// or http://");
    f->hub.endpoint = endpoint.len ? keep(f, endpoint) : "https://huggingface.co";

    const char *token = td_variable("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    const char *path = td_variable("HF_TOKEN_PATH", NULL);
    token = token ? keep(f, td_str_trim(td_str_of(token)))
                  : read_line(f, path ? expand_home(f, path) : TEXT(f, "%s/token", home));
    if (*token && !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
        f->hub.authorization = TEXT(f, "Authorization: Bearer %s", token);
    return !strpbrk(token, "\r\n") || td_fail(err, TD_INVALID, "The hub's token has two lines");
}

static const char *escape(fetching *f, td_str text) {
    char *escaped = curl_easy_escape(NULL, text.ptr, (int)text.len);
    const char *kept = keep(f, td_str_of(escaped));
    curl_free(escaped);
    return kept;
}

static const char *url_of(fetching *f, const char *revision, const char *file) {
    const char *url = TEXT(f, "%s/%s/%s/resolve/%s", f->hub.endpoint, f->owner, f->name,
                           escape(f, td_str_of(revision)));
    for (td_str rest = td_str_of(file); rest.len;)
        url = TEXT(f, "%s/%s", url, escape(f, td_str_cut(&rest, '/')));
    return url;
}

static const char *snapshot_of(fetching *f, const char *file) {
    return TEXT(f, "%s/%s/snapshots/%s/%s", f->cache, f->folder, f->commit, file);
}

static const char *ref_of(fetching *f) {
    return TEXT(f, "%s/%s/refs/%s", f->cache, f->folder, f->revision);
}

/* Whatever fails here fails again, with its cause, when the file is made. */
static const char *with_folders(const char *path) {
    char *copy = td_strdup(path);
    for (char *slash = copy; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(copy, 0777) == 0) td_sync_name(copy);
        *slash = '/';
    }
    free(copy);
    return path;
}

static bool fail_to_cache(const char *path, td_error *err) {
    return td_fail(err, TD_INTERNAL, "Cannot write %s: %s. Set HF_HUB_CACHE to another folder",
                   path, strerror(errno));
}

static bool fill_blob(fetching *f, const char *file, const td_hub_file *facts, const char *blob,
                      td_error *err) {
    const char *part = TEXT(f, "%s.incomplete", blob);
    int fd = open(with_folders(part), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0) return fail_to_cache(part, err);
    bool ok = td_hub_download(&f->hub, url_of(f, f->commit, file), facts, fd,
                              keep(f, td_base_name(file)), err) &&
              (rename(part, blob) == 0 || fail_to_cache(blob, err));
    if (ok) td_sync_name(blob);
    close(fd);
    return ok;
}

static bool store(fetching *f, const char *file, const td_hub_file *facts, td_error *err) {
    const char *lock = TEXT(f, "%s/.locks/%s/%s.lock", f->cache, f->folder, facts->etag);
    const char *blob = TEXT(f, "%s/%s/blobs/%s", f->cache, f->folder, facts->etag);
    const char *link = snapshot_of(f, file), *target = TEXT(f, "../../blobs/%s", facts->etag);
    for (const char *slash = file; (slash = strchr(slash, '/')); slash++)
        target = TEXT(f, "../%s", target);
    int fd = open(with_folders(lock), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0) return fail_to_cache(lock, err);
    flock(fd, LOCK_EX); /* whoever has it is downloading this very file */
    bool ok = td_is_file(blob) || fill_blob(f, file, facts, blob, err);
    if (ok && !td_is_file(link)) {
        unlink(link);
        ok = symlink(target, with_folders(link)) == 0 || fail_to_cache(link, err);
        td_sync_name(link); /* before the revision points here */
    }
    close(fd);
    return ok;
}

/* The first file settles the commit, so that all come from one. */
static bool fetch_file(fetching *f, const char *file, td_error *err) {
    if (f->commit && td_is_file(snapshot_of(f, file))) return true;
    if (f->offline)
        return td_fail(err, TD_NO_MODEL, "%s is not in the cache, %s, and %s", file, f->cache,
                       f->warning ? "the hub does not answer" : "HF_HUB_OFFLINE is on");
    td_hub_file facts;
    if (!td_hub_look_up(&f->hub, url_of(f, f->commit ? f->commit : f->revision, file), &facts, err))
        return false;
    if (!f->commit) f->commit = keep(f, td_str_of(facts.commit));
    return td_is_file(snapshot_of(f, file)) || store(f, file, &facts, err);
}

static bool fetch_if_there(fetching *f, const char *file, td_error *err) {
    return fetch_file(f, file, err) || err->code == TD_NO_MODEL;
}

/* The files that a runtime looks for beside the one that it is given. */
static bool fetch_companions(fetching *f, td_error *err) {
    td_str file = td_str_of(f->file);
    int folder = (int)(td_base_name(f->file).ptr - f->file);
    if (td_str_ends_i(file, ".bin"))
        return fetch_if_there(f, TEXT(f, "%.*stokenizer.bin", folder, f->file), err);
    if (td_str_ends_i(file, ".onnx"))
        return fetch_if_there(f, TEXT(f, "%s_data", f->file), err) &&
               fetch_if_there(f, TEXT(f, "%s.data", f->file), err);
    const char *first = strstr(f->file, "-00001-of-");
    long parts =
        first && td_str_ends_i(file, ".gguf") ? strtol(strrchr(first, '-') + 1, NULL, 10) : 0;
    for (long part = 2; part <= TD_MIN(parts, (long)MAX_PARTS); part++)
        if (!fetch_file(
                f,
                TEXT(f, "%.*s-%05ld-of-%05ld.gguf", (int)(first - f->file), f->file, part, parts),
                err))
            return false;
    return true;
}

static bool is_commit(const char *text) {
    return strlen(text) == COMMIT_CHARS && !text[strspn(text, "0123456789abcdef")];
}

static bool fetch_all(fetching *f, td_error *err) {
    const char *known = is_commit(f->revision) ? f->revision : read_line(f, ref_of(f));
    f->commit = is_commit(known) && (f->offline || known == f->revision) ? known : NULL;
    if (fetch_file(f, f->file, err) && fetch_companions(f, err)) {
        td_error ignored; /* a cache that is read-only still serves what it has */
        if (strcmp(known, f->commit) != 0)
            td_write_file(with_folders(ref_of(f)), td_str_of(f->commit), &ignored);
        return true;
    }
    f->commit = known;
    if (err->code != TD_UNAVAILABLE || !is_commit(known) || !td_is_file(snapshot_of(f, f->file)))
        return false;
    f->warning = keep(f, td_str_of(err->message));
    f->offline = true;
    return fetch_companions(f, err);
}

json_t *td_fetch_from_hub(const td_fetch_job *job, td_error *err) {
    fetching f = {.hub = {.job = job, .deadline_us = td_now_us() + job->timeout_s * TD_SECOND}};
    json_t *answer = NULL;
    if (td_url_check(job, job->url, err) && parse(&f, job->url, err) && read_environment(&f, err) &&
        fetch_all(&f, err))
        answer = json_pack("{so so so*}", "path", td_json_text(snapshot_of(&f, f.file)), "name",
                           td_json_str(td_base_name(f.file)), "warning",
                           f.warning ? td_json_text(f.warning) : NULL);
    td_arena_fini(&f.arena);
    return answer;
}
