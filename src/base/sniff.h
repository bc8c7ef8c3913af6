/* Tells by its first bytes that a file is not what its name promises. */
#pragma once

#include "base/str.h"

typedef enum {
    TD_SNIFF_STAND_INS, /* what a failed copy or download leaves; wrong for any model's file */
    TD_SNIFF_ALL,       /* also formats that torchd reads neither as text nor as an archive */
} td_sniff_scope;

/* What it is and what to do, as words that follow the file's name; NULL if nothing is known. */
const char *td_sniff(td_str start, td_sniff_scope scope);
/* The same of a file. Blocks. */
const char *td_sniff_file(const char *path, td_sniff_scope scope);
