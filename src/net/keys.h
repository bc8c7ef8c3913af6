/* The bearer keys of the inference and management APIs, and the key that renews them. */
#pragma once

#include <stdint.h>

#include "config/settings.h"

typedef enum { TD_KEY_INFERENCE, TD_KEY_MANAGEMENT, TD_KEY_API, TD_KEY_COUNT } td_key_kind;

typedef struct {
    struct {
        char *text;
        bool supplied; /* by the operator */
        uint64_t expires_wall_us;
    } keys[TD_KEY_COUNT];
    char *path;    /* of the key file, once written */
    int memory_fd; /* of the file that stands in for it, or -1 */
    uint64_t life_us;
} td_keys;

/* Takes the keys that the settings supply, and generates the others. */
void td_keys_init(td_keys *k, const td_settings *settings);
/* Makes the generated keys known, and never to a log: in a file that only its owner can read. With
 * no `path` they are printed on a terminal, and elsewhere the file is in memory. */
bool td_keys_publish(td_keys *k, const char *path, td_error *err);
/* Also removes the file. */
void td_keys_fini(td_keys *k);

/* `authorization` is the header's value. */
bool td_keys_check(const td_keys *k, td_key_kind kind, td_str authorization);
/* Whether `text` is any of the keys, expired or not, with or without its "Bearer". */
bool td_keys_include(const td_keys *k, td_str text);
/* On failure the old key stays. */
bool td_keys_renew(td_keys *k, td_key_kind kind, td_error *err);
