/* Randomness from the kernel. */
#pragma once

#include <stddef.h>

enum { TD_UUID_CHARS = 36 };

void td_random_bytes(void *out, size_t bytes);
/* Version 4, with a NUL after it. */
void td_random_uuid(char out[TD_UUID_CHARS + 1]);
