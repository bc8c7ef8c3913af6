/* Aligned columns on standard output. No cell's text can act on a terminal, or start a row. */
#pragma once

#include "base/terminal.h"

enum { TD_TABLE_MAX_COLUMNS = 8 };

/* All zeros is an empty one. */
typedef struct {
    td_buf cells;
    size_t column_count, cell_count;
    size_t widths[TD_TABLE_MAX_COLUMNS];
} td_table;

/* `titles` are separated by "|". */
void td_table_init(td_table *t, const char *titles);
/* The next cell, row by row. Only the text's first line is kept. */
void td_table_add(td_table *t, td_style style, const char *format, ...) TD_PRINTF(3, 4);
/* On a terminal, the last column is cut to fit. Frees the table. */
void td_table_print(td_table *t);
