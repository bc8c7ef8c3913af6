/* Opens a model's files and settles its settings, as a load does before anything runs.
 * Blocks; any thread may call. */
#pragma once

#include "model/load.h"

typedef struct {
    const td_load_args *load;
    json_t *model_settings; /* the `models` setting, parsed */
    /* For a URL: the file that it gave, its name there, and whether it lies in a scratch folder,
     * which is then the package's or removed. */
    const char *download, *download_name;
    bool temporary;
    const atomic_bool *cancelled;
    bool skim; /* large files are not unpacked, so the model cannot run */
} td_prepare_args;

/* Lays the model's own sources over `settings`. `*path` becomes a new string, the file or folder
 * that was opened, or NULL. After a failure the package holds nothing. */
bool td_prepare(const td_prepare_args *args, td_package *package, td_settings *settings,
                char **path, td_error *err);

/* For telling what a start would do with a model that is no URL: large files stay packed. Finish
 * the package and `settings` either way. */
bool td_prepare_to_look(const td_load_args *load, json_t *model_settings, td_package *package,
                        td_settings *settings, td_error *err);
