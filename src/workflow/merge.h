/* The answer of a workflow that has several ends. No I/O; any thread may call. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Adds one JSON object of the outputs, by their nodes' names. Each must be JSON, and keeps its
 * spelling. Returns `count`, or the place of one that is not. The time grows with their size. */
size_t td_merge_outputs(const td_pair *outputs, size_t count, td_buf *out, td_error *err);
