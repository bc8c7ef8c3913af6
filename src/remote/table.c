#include "remote/table.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { GAP = 2, LEAST_LAST_COLUMNS = 24 };

typedef struct {
    char *text;
    size_t width;
    td_style style;
} cell;

void td_table_init(td_table *t, const char *titles) {
    *t = (td_table){.column_count = 1};
    for (const char *c = titles; *c; c++) t->column_count += *c == '|';
    for (td_str rest = td_str_of(titles); rest.len;) {
        td_str title = td_str_cut(&rest, '|');
        td_table_add(t, TD_BOLD, "%.*s", TD_STR_ARG(title));
    }
}

void td_table_add(td_table *t, td_style style, const char *format, ...) {
    td_buf text = {0}, shown = {0};
    va_list args;
    va_start(args, format);
    td_buf_vprintf(&text, format, args);
    va_end(args);
    td_str lines = td_str_trim(td_buf_str(&text));
    td_terminal_add_text(&shown, td_str_cut(&lines, '\n'));
    if (!shown.len) td_buf_add_char(&shown, '-');
    cell c = {td_buf_cstr(&shown), SIZE_MAX, style};
    td_terminal_fit(td_buf_str(&shown), &c.width);
    size_t *width = &t->widths[t->cell_count++ % t->column_count];
    *width = TD_MAX(*width, c.width);
    td_buf_add(&t->cells, &c, sizeof c);
    td_buf_fini(&text);
}

void td_table_print(td_table *t) {
    bool color = td_terminal_has_color(STDOUT_FILENO);
    size_t last = t->column_count - 1, filled = 0, columns = td_terminal_columns(STDOUT_FILENO);
    for (size_t i = 0; i < last; i++) filled += t->widths[i] + GAP;
    size_t room =
        isatty(STDOUT_FILENO) ? TD_MAX(columns, filled + LEAST_LAST_COLUMNS) - filled : SIZE_MAX;
    for (size_t i = 0; i < t->cell_count; i++) {
        cell c;
        memcpy(&c, t->cells.ptr + i * sizeof c, sizeof c);
        size_t column = i % t->column_count;
        bool is_cut = column == last && c.width > room, styled = color && c.style != TD_PLAIN;
        td_str text = td_str_of(c.text);
        if (is_cut) text = td_terminal_fit(text, &(size_t){room - strlen("...")});
        printf("%s%.*s%s%s", td_style_code(styled, c.style), TD_STR_ARG(text), is_cut ? "..." : "",
               td_style_code(styled, TD_PLAIN));
        if (column == last) {
            putchar('\n');
        } else {
            printf("%*s", (int)(t->widths[column] - c.width + GAP), "");
        }
        free(c.text);
    }
    td_buf_fini(&t->cells);
}
