/* The console's files, which the build has put in the binary. */
#include "api/console.h"

static const struct {
    const char *name;
    td_str content;
} files[] = {
#include "console_files.inc"
};

static const char *type_of(td_str name) {
    if (td_str_ends_i(name, ".js")) return "text/javascript; charset=utf-8";
    if (td_str_ends_i(name, ".css")) return "text/css; charset=utf-8";
    return td_str_ends_i(name, ".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

/* The page's links are relative, and so is this one, which keeps a proxy's prefix. */
static void add_slash(td_exchange *x) {
    td_answer_reply(x, &(td_reply){302, TD_STR("location\0console/\0"), TD_STR(""), true});
}

void td_route_console_file(td_exchange *x) {
    if (strcmp(x->path, "/console") == 0) {
        add_slash(x);
        return;
    }
    td_str name = x->params.rest.len ? x->params.rest : TD_STR("index.html");
    for (size_t i = 0; i < TD_COUNT(files); i++) {
        if (!td_str_is(name, files[i].name)) continue;
        td_answer_text(x, 200, type_of(name), files[i].content);
        return;
    }
    td_error err;
    td_fail(&err, TD_NO_ROUTE, "The console has no such file. Its page is /console/");
    td_answer_error(x, &err);
}
