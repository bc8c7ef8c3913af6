#include "net/keys.h"

#include <errno.h>
#include <fcntl.h>
#include <gnutls/gnutls.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/log.h"
#include "base/random.h"

enum { KEY_CHARS = 32 }; /* of 6 bits each */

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
    *k = (td_keys){.life_us = (uint64_t)(minutes * 60 * (double)TD_SECOND)};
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

/* Private from its creation, and never seen half written. */
static bool write_file(const td_keys *k, const char *path, td_error *err) {
    td_buf text = {0};
    render(k, &text);
    char *draft = td_format("%s.XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC);
    bool ok =
        fd >= 0 && write(fd, text.ptr, text.len) == (ssize_t)text.len && rename(draft, path) == 0;
    if (!ok)
        td_fail(err, TD_INTERNAL,
                "cannot write the keys to %s: %s. Set key_file, or supply inference_key and "
                "management_key",
                path, strerror(errno));
    if (!ok && fd >= 0) unlink(draft);
    if (fd >= 0) close(fd);
    free(draft);
    td_buf_fini(&text);
    return ok;
}

static void print_key(const td_keys *k, td_key_kind kind) {
    if (!k->keys[kind].supplied) td_say("The %s key is %s", key_names[kind], k->keys[kind].text);
}

bool td_keys_publish(td_keys *k, const char *path, td_error *err) {
    if (k->keys[TD_KEY_INFERENCE].supplied && k->keys[TD_KEY_MANAGEMENT].supplied) return true;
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
    for (td_key_kind kind = 0; kind < TD_KEY_COUNT; kind++) free(k->keys[kind].text);
    *k = (td_keys){0};
}

bool td_keys_check(const td_keys *k, td_key_kind kind, td_str authorization) {
    td_str given = authorization, key = td_str_of(k->keys[kind].text);
    if (!given.len || !td_str_is_i(td_str_cut(&given, ' '), "Bearer")) return false;
    given = td_str_trim(given);
    return given.len == key.len && gnutls_memcmp(given.ptr, key.ptr, key.len) == 0 &&
           td_wall_us() < k->keys[kind].expires_wall_us;
}

bool td_keys_renew(td_keys *k, td_key_kind kind, td_error *err) {
    if (k->keys[kind].supplied)
        return td_fail(err, TD_INVALID, "The %s key comes from the settings; change it there",
                       key_names[kind]);
    td_keys before = *k;
    generate(k, kind);
    bool ok = !k->path || write_file(k, k->path, err);
    free((ok ? &before : k)->keys[kind].text);
    if (!ok) *k = before;
    if (ok && !k->path) print_key(k, kind);
    return ok;
}
