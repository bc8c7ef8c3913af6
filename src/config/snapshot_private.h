/* What reading and writing snapshots share. Private to this folder. */
#pragma once

#include "config/snapshot.h"

#define TD_SNAPSHOT_KEY "torchd_snapshot"

enum { TD_SNAPSHOT_VERSION = 1 };

/* Secrets, workflows, and what opens the server up: these must be given at each start. */
bool td_snapshot_guards(td_setting id);
/* The time in a snapshot's name, as a number; 0 for any other name. */
int64_t td_snapshot_stamp(const char *name);
/* A new string. */
char *td_snapshot_folder(const td_settings *s);
/* A new reference to our own record in a snapshot; NULL in one of TorchServe's. */
json_t *td_snapshot_record(const json_t *entries);
/* False for a key whose own source is read again. */
bool td_snapshot_carries_over(const td_settings *s, const json_t *record, const char *key);
