#include "net/keys.h"

#include <errno.h>
#include <fcntl.h>
#include <gnutls/gnutls.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/draft.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/log.h"
#include "base/random.h"

enum { KEY_CHARS = 43 }; /* of 6 bits each, so over 256 */
/* Below either, a supplied key gets a warning. */
enum { LEAST_CHARS = 20, LEAST_DISTINCT_CHARS = 8 };

static const char *const key_names[TD_KEY_COUNT] = {"inference", "management", "API"};

static void generate(td_keys *k, td_key_kind kind) {
    static const char alphabet[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    unsigned char bytes[KEY_CHARS];
    td_random_bytes(bytes, sizeof bytes);
    char *text = td_calloc(KEY_CHARS + 1, 1);
    for (size_t i = 0; i < KEY_CHARS; i++) text[i] = alphabet[bytes[i] % 64];
    k->keys[kind].text = text;
    k->keys[kind].expires_wall_us =
        k->life_us && kind != TD_KEY_API ? td_wall_us() + k->life_us : TD_NEVER;
}

void td_keys_init(td_keys *k, const td_settings *settings) {
    double minutes = strtod(td_text(settings, TD_S_TOKEN_MINUTES), NULL);
    *k = (td_keys){.memory_fd = -1, .life_us = (uint64_t)(minutes * 60 * (double)TD_SECOND)};
    const char *supplied[TD_KEY_COUNT] = {td_text(settings, TD_S_INFERENCE_KEY),
                                          td_text(settings, TD_S_MANAGEMENT_KEY), ""};
    for (td_key_kind kind = 0; kind < TD_KEY_COUNT; kind++) {
        k->keys[kind].supplied = supplied[kind][0];
        k->keys[kind].expires_wall_us = TD_NEVER;
        if (supplied[kind][0]) {
            k->keys[kind].text = td_strdup(supplied[kind]);
        } else {
            generate(k, kind);
        }
    }
}

static void render(const td_keys *k, td_buf *out) {
    json_t *doc = json_object();
    for (td_key_kind kind = 0; kind < TD_KEY_COUNT; kind++) {
        if (k->keys[kind].supplied) continue;
        json_t *entry = json_pack("{ss}", "key", k->keys[kind].text);
        if (k->keys[kind].expires_wall_us != TD_NEVER) {
            td_timestamp until = td_timestamp_of(k->keys[kind].expires_wall_us);
            json_object_set_new(entry, "expiration time", json_string(until.text));
        }
        json_object_set_new(doc, key_names[kind], entry);
    }
    td_json_write(out, doc, JSON_INDENT(2));
    td_buf_add_char(out, '\n');
    json_decref(doc);
}

static bool write_file(const td_keys *k, const char *path, td_error *err) {
    td_buf text = {0};
    render(k, &text);
    bool ok = td_write_private_file(path, td_buf_str(&text), err);
    td_buf_fini(&text);
    if (ok) return true;
    const char *reason = strrchr(err->message, ':');
    return td_fail(err, TD_INTERNAL,
                   "cannot write the keys to %s:%s. Set key_file, or supply inference_key and "
                   "management_key",
                   path, reason ? reason + 1 : err->message);
}

/* It needs no writable folder, and goes with the process however that ends. A new one takes the
 * old one's descriptor, and so its path. */
static bool write_memory_file(td_keys *k, td_error *err) {
    td_buf text = {0};
    render(k, &text);
    int fd = memfd_create("torchd-keys", MFD_CLOEXEC);
    bool ok = fd >= 0 && fchmod(fd, 0600) == 0 &&
              write(fd, text.ptr, text.len) == (ssize_t)text.len &&
              (k->memory_fd < 0 || dup3(fd, k->memory_fd, O_CLOEXEC) >= 0);
    if (!ok)
        td_fail(err, TD_INTERNAL,
                "cannot keep the keys in memory: %s. Set key_file, or supply inference_key and "
                "management_key",
                strerror(errno));
    if (ok && k->memory_fd < 0) {
        k->memory_fd = fd;
    } else if (fd >= 0) {
        close(fd);
    }
    td_buf_fini(&text);
    return ok;
}

/* Any other output is a log, and so is the terminal of a container, whose first process is 1. */
static bool only_a_person_reads(void) {
    return isatty(STDOUT_FILENO) && getpid() != 1;
}

static void print_key(const td_keys *k, td_key_kind kind) {
    if (!k->keys[kind].supplied) td_say("The %s key is %s", key_names[kind], k->keys[kind].text);
}

static void warn_if_weak(const td_keys *k, td_key_kind kind) {
    const char *text = k->keys[kind].text;
    size_t distinct = 0;
    for (const char *c = text; *c; c++) distinct += strchr(text, *c) == c;
    if (strlen(text) < LEAST_CHARS || distinct < LEAST_DISTINCT_CHARS)
        td_log(TD_WARN,
               "%s_key could be guessed: it has under %d characters, or under %d different ones. "
               "Make one with 'openssl rand -hex 32'",
               key_names[kind], LEAST_CHARS, LEAST_DISTINCT_CHARS);
}

bool td_keys_publish(td_keys *k, const char *path, td_error *err) {
    for (td_key_kind kind = 0; kind < TD_KEY_COUNT; kind++)
        if (k->keys[kind].supplied) warn_if_weak(k, kind);
    if (k->keys[TD_KEY_INFERENCE].supplied && k->keys[TD_KEY_MANAGEMENT].supplied) return true;
    if (!*path && !only_a_person_reads()) {
        if (!write_memory_file(k, err)) return false;
        td_say_and_log("Requests need a key, as 'Authorization: Bearer KEY'. The keys are in "
                       "/proc/%d/fd/%d",
                       (int)getpid(), k->memory_fd);
        return true;
    }
    if (!*path) {
        for (td_key_kind kind = 0; kind < TD_KEY_COUNT; kind++) print_key(k, kind);
        td_say("Send a key as the header 'Authorization: Bearer KEY'.");
        return true;
    }
    char *absolute = td_absolute_path(path);
    if (!write_file(k, absolute, err)) {
        free(absolute);
        return false;
    }
    k->path = absolute;
    td_log(TD_INFO, "Requests need a key, as 'Authorization: Bearer KEY'. The keys are in %s",
           k->path);
    return true;
}

void td_keys_fini(td_keys *k) {
    if (k->path) unlink(k->path);
    free(k->path);
    if (k->memory_fd >= 0) close(k->memory_fd);
    for (td_key_kind kind = 0; kind < TD_KEY_COUNT; kind++) free(k->keys[kind].text);
    *k = (td_keys){.memory_fd = -1};
}

/* Takes as long whatever is given, so that neither the key's bytes nor its length show. */
static bool is_key(const td_keys *k, td_key_kind kind, td_str given) {
    td_str key = td_str_of(k->keys[kind].text);
    bool fits = given.len == key.len;
    return gnutls_memcmp(fits ? given.ptr : key.ptr, key.ptr, key.len) == 0 && fits;
}

bool td_keys_check(const td_keys *k, td_key_kind kind, td_str authorization) {
    td_str given = authorization;
    if (!given.len || !td_str_is_i(td_str_cut(&given, ' '), "Bearer")) return false;
    return is_key(k, kind, td_str_trim(given)) && td_wall_us() < k->keys[kind].expires_wall_us;
}

bool td_keys_include(const td_keys *k, td_str text) {
    if (td_str_starts_i(text, "Bearer ")) td_str_cut(&text, ' ');
    bool found = false;
    for (td_key_kind kind = 0; kind < TD_KEY_COUNT; kind++)
        found |= is_key(k, kind, td_str_trim(text));
    return found;
}

bool td_keys_renew(td_keys *k, td_key_kind kind, td_error *err) {
    if (k->keys[kind].supplied)
        return td_fail(err, TD_INVALID, "The %s key comes from the settings; change it there",
                       key_names[kind]);
    td_keys before = *k;
    generate(k, kind);
    bool printed = !k->path && k->memory_fd < 0;
    bool ok = printed || (k->path ? write_file(k, k->path, err) : write_memory_file(k, err));
    free((ok ? &before : k)->keys[kind].text);
    if (!ok) *k = before;
    if (printed) print_key(k, kind);
    return ok;
}
