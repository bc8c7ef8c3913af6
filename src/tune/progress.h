/* A bar on standard error, if that is a terminal. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    size_t done, total;
    char doing[40];
    uint64_t started_us, drawn_us;
    bool is_terminal;
} td_bar;

void td_bar_init(td_bar *bar, size_t total);
/* Cheap enough to call at any rate. */
void td_bar_draw(td_bar *bar);
/* Before anything else is printed. */
void td_bar_erase(td_bar *bar);
