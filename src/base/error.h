/* Errors are values with a message for the user: what failed, on which input, and what to do.
 * Write it where the cause is known, pass it up, and log it once. Each protocol has one table
 * from the code to its own status. */
#pragma once

#include <stdbool.h>

#include "base/mem.h"
#include "base/str.h"

typedef enum {
    TD_OK,
    TD_INVALID,         /* the caller's input */
    TD_INVALID_MODEL,   /* an archive, manifest or model file */
    TD_DOWNLOAD_FAILED, /* a model's URL gave no file */
    TD_INSTALL_FAILED,  /* a model's requirements */
    TD_UNAUTHORIZED,    /* a missing or wrong key */
    TD_FORBIDDEN,       /* a request from a place that may not send it */
    TD_DEFAULT_VERSION, /* the default version cannot go while others stay */
    TD_NO_ROUTE,        /* no such path */
    TD_NO_MODEL,        /* no such model, or no such archive */
    TD_NO_VERSION,      /* the model exists, the version does not */
    TD_NOT_ALLOWED,     /* the path exists, the method does not */
    TD_CONFLICT,        /* already there */
    TD_TOO_LARGE,       /* a request over its limit */
    TD_HEAD_TOO_LARGE,  /* its headers */
    TD_QUEUE_FULL,      /* try again later */
    TD_UNAVAILABLE,     /* no worker can serve, or the server is stopping */
    TD_WITHDRAWN,       /* what was waited for was removed meanwhile */
    TD_EXPIRED,         /* the request's deadline passed */
    TD_MODEL_FAILED,    /* the handler raised, or the runtime reported an error */
    TD_REFUSED,         /* the handler chose `status` itself */
    TD_OUT_OF_MEMORY,   /* in a worker */
    TD_INTERNAL,        /* a worker died or hung, or a system call failed */
    TD_CODE_COUNT,
} td_code;

typedef struct {
    td_code code;
    unsigned status;    /* with TD_REFUSED */
    const char *detail; /* a traceback, or NULL; borrowed for the call that passes the error */
    td_str uncut;       /* a worker's message, whole, or empty; borrowed likewise */
    td_str tags;        /* a worker's block of pairs about it, or empty; borrowed likewise */
    char message[2048]; /* a longer one is cut */
} td_error;

/* The message for a client: whole, where a worker's was cut. */
static inline td_str td_error_text(const td_error *err) {
    return err->uncut.len ? err->uncut : td_str_of(err->message);
}

/* Both return false, so that a function can `return td_fail(...)`. */
bool td_fail(td_error *err, td_code code, const char *format, ...) TD_PRINTF(3, 4);
/* Puts context before the message, and keeps the rest. */
bool td_error_prefix(td_error *err, const char *format, ...) TD_PRINTF(2, 3);
