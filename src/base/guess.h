/* "Did you mean": the known name that a typed one is likely a slip for. */
#pragma once

#include "base/str.h"

/* Set `typed` and zero the rest. */
typedef struct {
    td_str typed;
    const char *best; /* NULL until an offer is near enough */
    size_t distance;
} td_guess;

/* Borrows `name`, which may be NULL. Of two that are equally near, the first stays. */
void td_guess_offer(td_guess *g, const char *name);
/* The same, where the first few letters of a name count as a slip for it too. */
void td_guess_offer_or_start(td_guess *g, const char *name);

/* The three arguments of a "%s%s%s" that ends a message. */
#define TD_GUESS_ARG(best) (best) ? "; did you mean " : "", (best) ? (best) : "", (best) ? "?" : ""
