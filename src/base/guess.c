#include "base/guess.h"

#include <ctype.h>
#include <strings.h>

#include "base/mem.h"

enum { MAX_NAME_CHARS = 63, MAX_DISTANCE = 3, LEAST_START_LETTERS = 3 };

static bool is_same(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Swapping two neighbours is one edit. Only the last three rows are kept. */
static size_t edit_distance(td_str a, td_str b) {
    size_t rows[3][MAX_NAME_CHARS + 1] = {0};
    for (size_t j = 0; j <= b.len; j++) rows[0][j] = j;
    for (size_t i = 1; i <= a.len; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *before = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b.len; j++) {
            size_t change = above[j - 1] + !is_same(a.ptr[i - 1], b.ptr[j - 1]);
            size_t gap = TD_MIN(above[j], row[j - 1]) + 1;
            row[j] = TD_MIN(gap, change);
            if (i > 1 && j > 1 && is_same(a.ptr[i - 1], b.ptr[j - 2]) &&
                is_same(a.ptr[i - 2], b.ptr[j - 1]))
                row[j] = TD_MIN(row[j], before[j - 2] + 1);
        }
    }
    return rows[a.len % 3][b.len];
}

static void take_if_nearer(td_guess *g, const char *name, size_t distance) {
    if (g->best && distance >= g->distance) return;
    g->best = name;
    g->distance = distance;
}

void td_guess_offer(td_guess *g, const char *name) {
    if (!name || g->typed.len > MAX_NAME_CHARS) return;
    size_t distance = edit_distance(td_str_of(name), g->typed);
    if (distance <= TD_MIN(g->typed.len / 4, (size_t)MAX_DISTANCE))
        take_if_nearer(g, name, distance);
}

void td_guess_offer_or_start(td_guess *g, const char *name) {
    td_guess_offer(g, name);
    if (name && g->typed.len >= strspn(name, "-") + LEAST_START_LETTERS &&
        strncasecmp(name, g->typed.ptr, g->typed.len) == 0)
        take_if_nearer(g, name, 2);
}
