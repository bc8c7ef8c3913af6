#include "api/store_survey.h"

#include <stdlib.h>

#include "archive/runner.h"
#include "archive/store.h"

/* One runs at a time, for all who wait. */
typedef struct {
    td_api *api;
    json_t *store;
    bool ok;
    td_error err;
} survey;

static void add_entry(json_t *store, const char *file) {
    char *name = td_name_from_path(file);
    json_object_set_new_nocheck(store, file, td_json_text(name));
    free(name);
}

static void list_store(void *data) {
    survey *s = data;
    const char *dir = td_text(s->api->settings, TD_S_MODEL_STORE);
    td_listing packed = {0}, all = {0};
    s->ok = !*dir || (td_store_list(dir, &packed, &s->err) && td_list_dir(dir, &all, &s->err));
    for (size_t i = 0; i < packed.count; i++) add_entry(s->store, packed.names[i]);
    for (size_t i = 0; i < all.count; i++)
        if (td_runs_alone(all.names[i])) add_entry(s->store, all.names[i]);
    td_listing_fini(&packed);
    td_listing_fini(&all);
}

static void start_survey(td_api *api);

static void on_listed(void *data) {
    survey *s = data;
    td_api *api = s->api;
    if (api->registry->stopping) s->ok = td_fail(&s->err, TD_UNAVAILABLE, "The server is stopping");
    for (td_link *link; (link = td_list_pop(&api->surveys.served));) {
        td_exchange *x = TD_CONTAINER(link, td_exchange, parked);
        json_t *store = json_copy(s->store); /* its reader may change it */
        if (s->ok)
            (*(td_store_reader **)x->state)(x, store);
        else
            td_answer_error(x, &s->err);
        json_decref(store);
    }
    json_decref(s->store);
    free(s);
    api->surveys.busy = false;
    if (!td_list_empty(&api->surveys.waiting)) start_survey(api);
}

static void start_survey(td_api *api) {
    for (td_link *link; (link = td_list_pop(&api->surveys.waiting));)
        td_list_append(&api->surveys.served, link);
    survey *s = td_malloc(sizeof *s);
    *s = (survey){.api = api, .store = json_object()};
    api->surveys.busy = true;
    td_registry_offload(api->registry, list_store, on_listed, s);
}

void td_exchange_read_store(td_exchange *x, td_store_reader *then) {
    *(td_store_reader **)td_exchange_state(x, sizeof then) = then;
    td_list_append(&x->api->surveys.waiting, &x->parked);
    if (!x->api->surveys.busy) start_survey(x->api);
}
