/* Where settings come from. Each source warns, by name, of whatever in it has no effect. */
#pragma once

#include <jansson.h>

#include "config/settings.h"

/* Arguments that are no flags go to `positional`, which has room for `argc`. A mistake of usage
 * fails with TD_INVALID, and a path that is not there with another code. */
bool td_settings_read_args(td_settings *s, int argc, char **argv, char **positional,
                           size_t *positional_count, td_error *err);
/* A Java properties file, with $$NAME$$ taken from the environment. */
bool td_settings_read_file(td_settings *s, const char *path, td_error *err);
/* The variables that rows name as their own. */
bool td_settings_read_env(td_settings *s, td_error *err);
/* Call after the file, which holds the switch for these TS_ variables. */
bool td_settings_read_ts_env(td_settings *s, td_error *err);

/* Lays a model's YAML, or its entry in the `models` JSON, over `s`. A bad value is only warned
 * about, as in TorchServe. `where` names the document for warnings. */
void td_settings_read_model(td_settings *s, json_t *document, td_source source, const char *where);
/* The `models` setting as {name: {version: {...}}}: a new reference, `{}` if it is unset. */
json_t *td_settings_models_json(const td_settings *s, td_error *err);
/* A new reference to JSON as TorchServe reads it in a key, which is leniently; or NULL. */
json_t *td_lenient_json(const char *text, td_error *err);
/* Whether it has the shape {name: {version: {...}}}. */
bool td_is_by_name_and_version(json_t *models);

/* The level that the file of cpp_log_config names, as log_level spells it; NULL if there is none.
 */
const char *td_native_log_level(const td_settings *s);

/* A new string that names where a value came from: its flag, variable or file, and so on. */
char *td_setting_origin(const td_settings *s, td_setting id);
