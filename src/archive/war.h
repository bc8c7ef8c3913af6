/* A workflow's archive, opened. Blocks; any thread may call. */
#pragma once

#include "archive/scratch.h"
#include "archive/unpack.h"

typedef struct {
    td_scratch unpacked;
    char *dir;
    char *name;      /* the manifest's, or NULL */
    char *spec_path; /* a file in `dir` */
    char *handler;   /* a file's name in `dir`, or NULL */
} td_war;

/* By the name alone, of a path or a URL. */
bool td_is_war(const char *location);
/* Unpacks it below `scratch`. Call `td_war_fini` either way. */
bool td_war_open(td_war *war, const char *path, const char *scratch, const td_unpack_limits *limits,
                 td_error *err);
/* Also removes what was unpacked. */
void td_war_fini(td_war *war);
