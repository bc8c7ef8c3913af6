/* A model's files, opened: where they are, and what they say of themselves.
 * Blocks; any thread may call. */
#pragma once

#include <jansson.h>

#include "archive/scratch.h"
#include "archive/unpack.h"
#include "base/str.h"

typedef struct {
    char *dir;           /* absolute */
    td_scratch unpacked; /* holds `dir`, if that came from an archive */
    json_t *manifest;    /* as stored, or NULL */
    json_t *config;      /* the model's YAML; an empty object without one */
    char *name, *version;
    char *runtime; /* as the manifest or the registration spells it */
    /* What runs the model: a native runtime, or else the Python handler. With both, the handler is
     * for what the runtime cannot do. */
    char *handler;
    const char *native;
    const char *preset; /* the handler of TorchServe's that the native worker acts as, or NULL */
    const char *why;    /* the reason for that choice, as a clause */
    /* These four are absolute, or else relative to `dir`. */
    char *model_file, *plugin_file; /* the second only for a plug-in of the model's own */
    char *tokenizer_file;           /* from config.json */
    char *requirements;             /* the file that the manifest names, or NULL */
    /* Once they are installed: a folder for PYTHONPATH, or else an interpreter that has them. */
    char *packages_dir, *venv_python;
    int install_lock_fd; /* with either: keeps the install from being pruned */
} td_package;

typedef struct {
    const char *path;                     /* an archive, a folder, a .py or a model file */
    const char *name, *handler, *runtime; /* beat the manifest; NULL if not given */
    const char *default_handler;          /* or NULL */
    bool needs_name;                      /* a manifest must give it, where `name` does not */
    const char *fallback_name;            /* if neither does; NULL to make one from `path` */
    const char *scratch;                  /* where archives are unpacked */
    td_unpack_limits limits;
} td_package_args;

/* After a failure the package holds nothing, and nothing is left on disk. */
bool td_package_open(td_package *p, const td_package_args *args, td_error *err);
/* Also removes what was unpacked. */
void td_package_fini(td_package *p);

/* A new string: the path of a file that the package names, which may lie outside it. */
char *td_package_path(const td_package *p, const char *name);

/* A new string: the name of a model at `path` whose manifest gives none. */
char *td_name_from_path(const char *path);
/* The same as TorchServe makes it, where TorchServe can load such a path. */
char *td_legacy_name_from_path(const char *path);
