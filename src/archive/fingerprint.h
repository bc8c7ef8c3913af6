/* Tells when a model's files have changed. Blocks; any thread may call. */
#pragma once

#include <stdint.h>

/* Of the names, sizes and times of what is at `path`: the file, and for a Python file those beside
 * it; or in a folder, the files of code, settings and weights. Never 0. */
uint64_t td_fingerprint(const char *path);
