/* The models that take requests, sorted by name and version, as a list and as an index to it. */
#include "model/registry_private.h"

static td_model **indexed(const td_registry *r) {
    return (td_model **)(void *)r->index.ptr;
}

size_t td_roster_count(const td_registry *r) {
    return r->index.len / sizeof(td_model *);
}

static bool is_before(const char *listed, td_str name) {
    size_t len = strlen(listed);
    int order = memcmp(listed, name.ptr, TD_MIN(len, name.len));
    return order ? order < 0 : len < name.len;
}

size_t td_roster_place_of(const td_registry *r, td_str name) {
    size_t low = 0, high = name.len ? td_roster_count(r) : 0;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (is_before(indexed(r)[middle]->package.name, name)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

td_model *td_roster_version_at(const td_registry *r, size_t place, td_str name) {
    td_model *m = place < td_roster_count(r) ? indexed(r)[place] : NULL;
    return m && td_str_is(name, m->package.name) ? m : NULL;
}

void td_roster_add(td_registry *r, td_model *m) {
    td_str name = td_str_of(m->package.name);
    size_t place = td_roster_place_of(r, name), count = td_roster_count(r);
    for (const td_model *other; (other = td_roster_version_at(r, place, name)); place++)
        if (strverscmp(other->package.version, m->package.version) >= 0) break;
    td_list_insert_before(place < count ? &indexed(r)[place]->link : &r->models, &m->link);
    td_buf_add(&r->index, (const void *)&m, sizeof(td_model *));
    for (size_t i = count; i > place; i--) indexed(r)[i] = indexed(r)[i - 1];
    indexed(r)[place] = m;
}

void td_roster_remove(td_registry *r, td_model *m) {
    if (!td_linked(&m->link)) return;
    size_t place = td_roster_place_of(r, td_str_of(m->package.name));
    while (indexed(r)[place] != m) place++;
    r->index.len -= sizeof(td_model *);
    for (size_t i = place; i < td_roster_count(r); i++) indexed(r)[i] = indexed(r)[i + 1];
    td_list_remove(&m->link);
}
