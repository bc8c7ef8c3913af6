/* The server that a command calls, and the key for it, as the flags and the environment say. */
#pragma once

#include "usage/arguments.h"

typedef struct {
    const char *name; /* as in the key file */
    const char *url_variable, *key_variable;
    unsigned port_offset; /* from the server's --port */
} td_remote_api;

extern const td_remote_api td_inference_api, td_management_api;

typedef struct {
    const td_remote_api *api;
    char *url;         /* with no slash at its end */
    char *shown;       /* the same without a password */
    char *unix_socket; /* or NULL */
    bool is_local, is_tls, is_default;
    char *key;              /* or NULL */
    const char *key_source; /* a file or a variable, if there is a key */
    bool key_is_withheld;   /* ./key_file.json is there, and is not for this host */
    const char *cacert;     /* or NULL */
    bool insecure;
    double timeout_s; /* 0 for none */
} td_target;

/* Borrows `a`. TD_INVALID is a mistake on the command line. Call `_fini` either way. */
bool td_target_init(td_target *t, const td_remote_api *api, const td_arguments *a, td_error *err);
void td_target_fini(td_target *t);
