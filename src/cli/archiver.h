/* What the model archiver and the workflow archiver do alike: check, collect, write and report. */
#pragma once

#include <jansson.h>

#include "archive/pack.h"
#include "usage/arguments.h"

typedef struct {
    const char *kind, *title; /* "model" and "Model", for messages */
    const char *name, *suffix;
    const char *export_path; /* NULL for the current folder */
    bool force;
    bool announces; /* it prints the archive's path */
    td_pack_format format;
    const char *manifest_name;
    const char *archiver_version; /* of the original tool whose format this is */
    /* Adds the files to `contents`, and what describes them to `manifest`. */
    bool (*collect)(const td_option_value *values, td_contents *contents, json_t *manifest,
                    td_error *err);
    const td_option_value *values;
} td_archiver_job;

/* Returns the exit status. Sets the process's locale, time zone and signal handlers. */
int td_archiver_run(const td_archiver_job *job);
/* Whether the job may write `target`, for a caller that has long work to do first. */
bool td_archiver_check(const td_archiver_job *job, const char *target, td_error *err);
/* Adds a file, and names it under `key`. A path that is NULL or empty adds nothing. */
bool td_archiver_add(td_contents *contents, json_t *object, const char *key, const char *path,
                     td_error *err);
