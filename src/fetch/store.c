/* Where a download goes. As in TorchServe that is the store, under the URL's last segment. If
 * another file has that name, it gets a hidden one; if the store cannot be written, a scratch
 * folder. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "archive/download.h"
#include "archive/scratch.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/random.h"
#include "fetch/fetch.h"

typedef struct {
    char *name, *identity;
    char *usual_path, *hidden_path; /* in the store */
    td_draft draft;
    bool in_store;
} place;

/* A new reference to the record at `path`, if that file came from this URL. */
static json_t *earlier_at(const place *p, const char *path) {
    json_t *record = td_download_record(path);
    if (td_str_is(td_str_of(td_json_get_text(record, "url")), p->identity)) return record;
    json_decref(record);
    return NULL;
}

static const char *choose_path(const place *p, json_t **earlier) {
    *earlier = earlier_at(p, p->usual_path);
    if (*earlier) return p->usual_path;
    *earlier = earlier_at(p, p->hidden_path);
    struct stat info;
    return *earlier || lstat(p->usual_path, &info) == 0 ? p->hidden_path : p->usual_path;
}

static json_t *answer_with(const place *p, const char *path, bool temporary, bool fresh) {
    return json_pack("{so so sb sb}", "path", td_json_text(path), "name", td_json_text(p->name),
                     "temporary", temporary, "fresh", fresh);
}

/* Another download may have taken the name meanwhile, so the choice is made again under a lock. */
static json_t *publish_in_store(place *p, const td_fetch_job *job, json_t *record, td_error *err) {
    fsync(p->draft.fd); /* the slow part, before others have to wait */
    int lock = td_downloads_lock(job->store);
    json_t *earlier = NULL;
    const char *path = choose_path(p, &earlier);
    /* The URL's earlier content is a model of its own, which a restart opens again. */
    char *beside = NULL;
    if (earlier && json_object_get(job->in_use, td_base_name(path).ptr)) {
        char id[TD_UUID_CHARS + 1];
        td_random_uuid(id);
        path = beside = td_format("%s/.%s-%s", job->store, id, p->name);
    }
    bool ok =
        td_download_note(path, p->draft.fd, record, err) && td_draft_publish(&p->draft, path, err);
    if (lock >= 0) close(lock);
    json_t *answer = ok ? answer_with(p, path, false, !earlier || beside) : NULL;
    free(beside);
    json_decref(earlier);
    return answer;
}

static json_t *publish_in_scratch(place *p, const char *parent, td_error *err) {
    td_scratch scratch;
    if (!td_scratch_make(&scratch, parent, err)) return NULL;
    char *path = td_format("%s/%s", scratch.path, p->name);
    json_t *answer = NULL;
    if (td_draft_publish(&p->draft, path, err)) {
        answer = answer_with(p, path, true, true);
        free(scratch.path); /* the server adopts the folder */
    } else {
        td_scratch_remove(&scratch);
    }
    free(path);
    return answer;
}

static json_t *download(const td_fetch_job *job, place *p, td_error *err) {
    td_transfer t = {.job = job,
                     .draft = &p->draft,
                     .deadline_us = td_now_us() + job->timeout_s * TD_SECOND,
                     .record = json_pack("{ss}", "url", p->identity)};
    const char *earlier_path = *job->store ? choose_path(p, &t.earlier) : NULL;
    json_t *answer = NULL;
    if (!td_transfer_run(&t, err)) {
        bool unreachable = !t.refused && err->code != TD_FORBIDDEN && err->code != TD_TOO_LARGE;
        if (t.earlier && job->stale_is_fine && unreachable) {
            answer = answer_with(p, earlier_path, false, false);
            json_object_set_new(answer, "warning", td_json_text(err->message));
        }
    } else if (t.unchanged) {
        answer = answer_with(p, earlier_path, false, false);
    } else {
        answer = p->in_store ? publish_in_store(p, job, t.record, err)
                             : publish_in_scratch(p, job->scratch, err);
    }
    json_decref(t.earlier);
    json_decref(t.record);
    return answer;
}

json_t *td_fetch(const td_fetch_job *job, td_error *err) {
    if (!td_url_check(job, job->url, err)) return NULL;
    place p = {.name = td_url_file_name(job->url), .identity = td_url_identity(job->url)};
    p.usual_path = td_format("%s/%s", job->store, p.name);
    p.hidden_path = td_format("%s/.%.16s-%s", job->store, p.identity, p.name);
    p.in_store = *job->store && td_draft_open(&p.draft, job->store, err);
    if (!p.in_store) td_draft_fini(&p.draft);
    bool writable = p.in_store || td_draft_open(&p.draft, job->scratch, err);
    json_t *answer = writable ? download(job, &p, err) : NULL;
    td_draft_fini(&p.draft);
    char *texts[] = {p.name, p.identity, p.usual_path, p.hidden_path};
    for (size_t i = 0; i < TD_COUNT(texts); i++) free(texts[i]);
    return answer;
}
