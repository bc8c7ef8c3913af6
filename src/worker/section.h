/* Reads one mapping of the model's YAML, strictly: a slip in it would change answers in silence.
 * Each getter leaves its result alone if the key is absent. */
#pragma once

#include "worker/config.h"

typedef struct {
    const char *name;
    const json_t *value; /* NULL if the YAML has none */
    td_error *err;
} td_section;

td_section td_section_of(const td_worker_config *config, const char *name, td_error *err);
/* NULL if it is absent or null. */
const json_t *td_section_get(const td_section *s, const char *key);
/* "NAME.KEY in the model's YAML must be EXPECTED, but is ...". `key` may be NULL. Returns false. */
bool td_section_refuse(const td_section *s, const char *key, const char *expected);

/* `keys` and `choices` are words with ", " between them. */
bool td_section_check_keys(const td_section *s, const char *keys);
bool td_section_choice(const td_section *s, const char *key, const char *choices, int *place);
bool td_section_flag(const td_section *s, const char *key, bool *flag);
bool td_section_count(const td_section *s, const char *key, int64_t min, int64_t max,
                      int64_t *count);
/* The name of a file in the model's folder, which is the working folder. */
bool td_section_file(const td_section *s, const char *key, const char **path);
