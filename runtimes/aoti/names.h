/* Names for a compiled model's tensors, from the pytree that says how its Python nested them. */
#pragma once

#include <jansson.h>

/* A new array of `count` different strings. Keys and fields give names, joined by dots. A tensor
 * that has neither is "KIND_PLACE", or just "KIND" if it is alone. */
json_t *aoti_names(const char *tree, size_t count, const char *kind);
