/* Private to this folder. */
#pragma once

#include "archive/package.h"

/* Finds `name` in `dir`, in whatever letter case and form of accents it has there. `*path` stays
 * NULL if it is missing, which is no failure; a folder that cannot be read is one. */
bool td_find_entry(const char *dir, const char *name, char **path, td_error *err);
/* A tar.gz wraps its files in one folder, and so does zipping a folder by hand. */
void td_enter_wrapper(char **dir);
/* `*manifest` stays NULL if that folder of `dir` has none, and is the caller's either way. */
bool td_manifest_load(const char *dir, const char *folder_name, json_t **manifest, td_error *err);
/* A new string, or NULL if the field is missing or blank. */
char *td_manifest_text(const json_t *object, const char *key);

/* Fills `p` from the manifest in `p->dir` and the YAML that it names. Having none is no error. */
bool td_manifest_read(td_package *p, td_error *err);
/* For a folder with no manifest: reads its model-config.yaml, if it has one and no Python.
 * `shown` names the folder in a warning. */
bool td_manifest_read_usual_config(td_package *p, const char *shown, td_error *err);
