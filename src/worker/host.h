/* The services that the worker gives a plug-in, and what the plug-in has told it through them. */
#pragma once

#include "tensor/signature.h"
#include "worker/config.h"

typedef struct {
    td_plugin_host services;
    const td_worker_config *config;
    td_buf *metrics; /* takes METRIC frames */
    td_signature signature;
    td_plugin_language language; /* in its place, if the `size` is not 0 */
    bool loaded;                 /* the signature is final */
    bool misdeclared;            /* `error` then says how, and stays */
    td_error error;              /* the plug-in's last message */
    char *never_join;            /* why, or NULL */
    td_arena scratch;            /* what `allocate` gave out */
} td_worker_host;

/* The host must not move afterwards. */
void td_worker_host_init(td_worker_host *host, const td_worker_config *config, td_buf *metrics);
void td_worker_host_fini(td_worker_host *host);
