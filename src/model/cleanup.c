/* Removing the files that no model needs any more, off the loop. */
#include <stdlib.h>

#include "archive/download.h"
#include "base/fs.h"
#include "model/load.h"
#include "model/registry_private.h"

typedef struct {
    td_package package;
    char *download;
} discarded;

static void sweep(void *registry) {
    const td_registry *r = registry;
    const char *store = td_text(r->host->settings, TD_S_MODEL_STORE);
    td_scratch_sweep(td_temp_dir());
    if (*store) td_downloads_sweep(store);
}

void td_registry_sweep(td_registry *r) {
    td_registry_offload(r, sweep, NULL, r);
}

static void remove_files(void *data) {
    discarded *d = data;
    if (d->download) td_download_remove(d->download);
    td_package_fini(&d->package);
    free(d->download);
}

static void discard(td_registry *r, discarded files) {
    discarded *d = td_malloc(sizeof *d);
    *d = files;
    td_registry_offload(r, remove_files, free, d);
}

void td_registry_discard(td_registry *r, td_package *package) {
    discard(r, (discarded){.package = *package});
    *package = (td_package){0};
}

void td_registry_drop_download(td_registry *r, const char *path, const char *url) {
    if (td_load_wants_url(r, url)) return;
    TD_EACH(td_entry, e, &r->entries, link) {
        /* By base name: the store's path is spelt in several ways. */
        if (!e->model->removed && td_str_eq(td_base_name(e->origin.path), td_base_name(path)))
            return;
    }
    discard(r, (discarded){.download = td_strdup(path)});
}
