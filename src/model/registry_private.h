/* What the registry's files share. */
#pragma once

#include "model/registry.h"

/* Every registered model has one for as long as it exists. */
typedef struct td_entry {
    td_link link;
    td_watcher watcher;
    td_registry *registry;
    td_model *model;
    td_origin origin;
} td_entry;

/* roster.c */
void td_roster_add(td_registry *r, td_model *m);
/* Does nothing to a model that is not listed. */
void td_roster_remove(td_registry *r, td_model *m);
size_t td_roster_count(const td_registry *r);
/* Where the versions of that name start in the index, or would. */
size_t td_roster_place_of(const td_registry *r, td_str name);
/* NULL once `place` is past the versions of that name. */
td_model *td_roster_version_at(const td_registry *r, size_t place, td_str name);

/* saving.c */
void td_saving_init(td_registry *r);
/* Takes the last snapshot. */
void td_saving_stop(td_registry *r);
void td_saving_fini(td_registry *r);
/* Drops a download once the snapshots that are due have been written. */
void td_saving_drop_when_saved(td_registry *r, const char *path, const char *url);
