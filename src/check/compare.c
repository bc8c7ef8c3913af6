#include "check/compare.h"

#include <math.h>

#include "base/json.h"

enum { MAX_SHOWN_BYTES = 120 };

typedef struct {
    double tolerance;
    td_buf path;
    td_error *where;
} comparison;

static td_str shown(td_buf *text, const json_t *value) {
    if (!value) return TD_STR("nothing");
    td_json_write(text, value, JSON_COMPACT | JSON_REAL_PRECISION(9));
    return (td_str){text->ptr, TD_MIN(text->len, (size_t)MAX_SHOWN_BYTES)};
}

static bool differ(comparison *c, const json_t *ours, const json_t *theirs) {
    td_buf our_text = {0}, their_text = {0};
    td_str here = shown(&our_text, ours), there = shown(&their_text, theirs);
    td_fail(c->where, TD_INVALID, "at %s: %.*s here, %.*s there",
            c->path.len ? td_buf_cstr(&c->path) : "the top", TD_STR_ARG(here), TD_STR_ARG(there));
    td_buf_fini(&our_text);
    td_buf_fini(&their_text);
    return false;
}

static bool agree(comparison *c, json_t *ours, json_t *theirs);

/* Every member of `keys`, in both. */
static bool members_agree(comparison *c, json_t *keys, json_t *ours, json_t *theirs) {
    size_t depth = c->path.len;
    const char *key = NULL;
    json_t *unused = NULL;
    json_object_foreach(keys, key, unused) {
        td_buf_printf(&c->path, ".%s", key);
        if (!agree(c, json_object_get(ours, key), json_object_get(theirs, key))) return false;
        c->path.len = depth;
    }
    return true;
}

static bool items_agree(comparison *c, json_t *ours, json_t *theirs) {
    size_t depth = c->path.len;
    for (size_t i = 0; i < TD_MAX(json_array_size(ours), json_array_size(theirs)); i++) {
        td_buf_printf(&c->path, "[%zu]", i);
        if (!agree(c, json_array_get(ours, i), json_array_get(theirs, i))) return false;
        c->path.len = depth;
    }
    return true;
}

/* jansson has bounded the depth. */
static bool agree(comparison *c, json_t *ours, json_t *theirs) {
    if (json_is_object(ours) && json_is_object(theirs))
        return members_agree(c, ours, ours, theirs) &&
               (json_object_size(ours) == json_object_size(theirs) ||
                members_agree(c, theirs, ours, theirs));
    if (json_is_array(ours) && json_is_array(theirs)) return items_agree(c, ours, theirs);
    if (json_equal(ours, theirs)) return true;
    /* Whole numbers are ids and counts, which no rounding moves. */
    if (!json_is_number(ours) || !json_is_number(theirs) ||
        (json_is_integer(ours) && json_is_integer(theirs)))
        return differ(c, ours, theirs);
    double a = json_number_value(ours), b = json_number_value(theirs);
    return fabs(a - b) <= c->tolerance * fmax(1, fabs(b)) || differ(c, ours, theirs);
}

bool td_bodies_agree(td_str ours, td_str theirs, double tolerance, td_error *where) {
    if (td_str_eq(ours, theirs)) return true;
    const size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
    json_t *our_json = json_loadb(ours.ptr, ours.len, flags, NULL);
    json_t *their_json = json_loadb(theirs.ptr, theirs.len, flags, NULL);
    bool same = false;
    if (our_json && their_json) {
        comparison c = {.tolerance = tolerance, .where = where};
        same = agree(&c, our_json, their_json);
        td_buf_fini(&c.path);
    } else {
        size_t at = 0;
        while (at < ours.len && at < theirs.len && ours.ptr[at] == theirs.ptr[at]) at++;
        td_fail(where, TD_INVALID, "from byte %zu: %zu bytes here, %zu there", at, ours.len,
                theirs.len);
    }
    json_decref(our_json);
    json_decref(their_json);
    return same;
}
