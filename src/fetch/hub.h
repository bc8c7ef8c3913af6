/* The Hugging Face hub. Its files go into the cache that the hub's own client keeps, so neither
 * downloads what the other has:
 *
 *   models--OWNER--NAME/blobs/ETAG                 the content, or ETAG.incomplete
 *   models--OWNER--NAME/snapshots/COMMIT/FILE      a link to it
 *   models--OWNER--NAME/refs/REVISION              the commit
 *   .locks/models--OWNER--NAME/ETAG.lock */
#pragma once

#include "fetch/fetch.h"

typedef struct {
    const td_fetch_job *job;
    uint64_t deadline_us;
    const char *endpoint;      /* with no slash at its end */
    const char *authorization; /* the header, or NULL */
} td_hub;

typedef struct {
    char commit[41], etag[129]; /* only letters, digits and '-' */
    uint64_t bytes;
} td_hub_file;

/* hub_client.c. A failure is TD_UNAVAILABLE unless the hub said no, and TD_NO_MODEL for a 404. */
bool td_hub_look_up(const td_hub *hub, const char *url, td_hub_file *file, td_error *err);
/* Completes the file that is open as `fd`, and checks it. What is wrong in it is emptied. */
bool td_hub_download(const td_hub *hub, const char *url, const td_hub_file *file, int fd,
                     const char *name, td_error *err);
