/* A workflow's files, read: its archive, its spec, and where its models lie.
 * Blocks; any thread may call. */
#pragma once

#include "archive/war.h"
#include "config/settings.h"
#include "workflow/spec.h"

typedef struct {
    td_war war;
    td_spec spec;
} td_bundle;

typedef struct {
    const char *location; /* no URL */
    bool is_download;     /* the location is the file that a URL gave */
    bool trusted;         /* it may lie anywhere, and its models beside it */
    const td_settings *settings;
    const atomic_bool *cancelled;
} td_bundle_args;

/* May be empty. */
const char *td_workflow_store(const td_settings *s);
/* `b` starts as zeros. Call `td_bundle_fini` either way. */
bool td_bundle_open(td_bundle *b, const td_bundle_args *args, td_error *err);
void td_bundle_fini(td_bundle *b);
/* Warns of what has no effect in the spec. */
void td_bundle_log_ignored(const td_bundle *b, const char *url);
