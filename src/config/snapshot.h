/* Snapshots as files: TorchServe's properties files in LOG_LOCATION/config. This is a stored
 * format, of which docs/models.md has the description and tests/fixtures/snapshots the samples.
 * These block; any thread may call. */
#pragma once

#include "base/buf.h"
#include "config/settings.h"

/* The file that TorchServe's start reads if none is named. */
#define TD_DEFAULT_CONFIG_FILE "config.properties"

/* Whether snapshots are written and restored. */
bool td_snapshots_enabled(const td_settings *s);
/* Whether the key only describes a snapshot, and is no setting. */
bool td_snapshot_is_label(const char *key);

/* Lays the newest sound snapshot, if there is one, under `s`. Call it after the file. What it skips
 * is reported, and nothing in it is a failure. */
void td_settings_read_snapshot(td_settings *s);
/* Logs each value of that snapshot that a stronger source has replaced. */
void td_snapshot_report_beaten(const td_settings *s);
/* Whether `id` was set, and to another value than when that snapshot was written. */
bool td_snapshot_outdated(const td_settings *s, td_setting id);

/* A new reference to the {name: {version: entry}} in a `model_snapshot`; or NULL. */
json_t *td_snapshot_models(const char *model_snapshot, td_error *err);

/* Writes a snapshot of `s` and `models`, and removes our oldest. `kind` ends the file's name. */
bool td_snapshot_write(const td_settings *s, json_t *models, const char *kind, td_error *err);
