#include "model/failures.h"

#include <stdlib.h>

#include "base/json.h"

enum { MAX_REMEMBERED_FAILURES = 64 };

typedef struct {
    td_link link;
    char *name, *message, *detail;
    bool at_startup;
} failure;

static void failure_free(failure *f) {
    td_list_remove(&f->link);
    free(f->name);
    free(f->message);
    free(f->detail);
    free(f);
}

void td_failures_fini(td_registry *r) {
    TD_EACH(failure, f, &r->failures, link) failure_free(f);
}

static failure *find_failure(const td_registry *r, td_str name) {
    TD_EACH(failure, f, &r->failures, link) {
        if (td_str_is(name, f->name)) return f;
    }
    return NULL;
}

void td_registry_forget_failure(td_registry *r, td_str name) {
    failure *f = find_failure(r, name);
    if (f) failure_free(f);
}

bool td_registry_forget_skipped(td_registry *r, td_str name, td_str version) {
    json_t *versions = json_object_getn(r->skipped, name.ptr, name.len);
    if (!versions || (version.len && json_object_deln(versions, version.ptr, version.len) != 0))
        return false;
    if (!version.len || json_object_size(versions) == 0)
        json_object_deln(r->skipped, name.ptr, name.len);
    td_registry_save(r, TD_SNAPSHOT_CHANGE);
    return true;
}

bool td_registry_dismiss_failure(td_registry *r, td_str name, td_str version) {
    bool was_skipped = td_registry_forget_skipped(r, name, version);
    failure *f = find_failure(r, name);
    if (!f || !(f->at_startup || was_skipped)) return was_skipped;
    failure_free(f);
    return true;
}

void td_registry_note_failure(td_registry *r, const char *name, const td_error *err,
                              bool at_startup) {
    failure *old = find_failure(r, td_str_of(name)), *oldest = NULL;
    at_startup |= old && old->at_startup;
    size_t count = 0;
    TD_EACH(failure, f, &r->failures, link) {
        if (!f->at_startup && count++ == 0) oldest = f;
    }
    failure *replaced = old || count < MAX_REMEMBERED_FAILURES ? old : oldest;
    if (replaced) failure_free(replaced);

    failure *f = td_malloc(sizeof *f);
    *f = (failure){.name = td_strdup(name),
                   .message = td_strdup(err->message),
                   .detail = err->detail ? td_strdup(err->detail) : NULL,
                   .at_startup = at_startup};
    td_list_append(&r->failures, &f->link);
}

json_t *td_registry_failures(const td_registry *r) {
    json_t *all = json_array();
    TD_EACH(failure, f, &r->failures, link) {
        json_array_append_new(all, json_pack("{so so so* sb}", "name", td_json_text(f->name),
                                             "error", td_json_text(f->message), "traceback",
                                             f->detail ? td_json_text(f->detail) : NULL,
                                             "atStartup", f->at_startup));
    }
    return all;
}

void td_failures_explain(const td_registry *r, td_str name, td_error *err) {
    const failure *f = find_failure(r, name);
    td_fail(err, TD_NO_MODEL, "Model not found: %.*s%s%s", TD_STR_ARG(name),
            f ? ". It could not be registered: " : "", f ? f->message : "");
    err->detail = f ? f->detail : NULL;
}

void td_failures_add_reasons(const td_registry *r, json_t *reasons) {
    TD_EACH(failure, f, &r->failures, link) {
        td_error err;
        td_fail(&err, TD_UNAVAILABLE, "Model \"%s\" has failed: %s", f->name, f->message);
        if (f->at_startup) json_array_append_new(reasons, td_json_text(err.message));
    }
}
