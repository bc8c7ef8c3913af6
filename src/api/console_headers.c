/* Which headers pass between a browser and the console. The page holds keys, so nothing but its own
 * files may run under its origin: not a name or an error, and not what a model answers. */
#include "api/console.h"

/* With no policy for trusted types, the page cannot turn any string into markup. */
static const char page_policy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";
/* For when a form elsewhere posts to the playground, and the browser shows the answer. */
static const char data_policy[] = "default-src 'none'; frame-ancestors 'none'; sandbox";

static const char *const always[][2] = {
    {"x-content-type-options", "nosniff"}, {"x-frame-options", "DENY"},
    {"referrer-policy", "no-referrer"},    {"cross-origin-resource-policy", "same-origin"},
    {"x-accel-buffering", "no"}, /* or nginx would hold back a stream */
};

/* A handler may not set cookies here, redirect, or loosen the policy. */
static bool describes_body(td_str name) {
    return td_str_is_i(name, "Content-Type") || td_str_is_i(name, "Content-Encoding");
}

td_str td_console_headers(td_exchange *x, td_str given) {
    bool is_ours = x->route->run == td_route_console_file;
    td_buf block = {0};
    for (td_pair header; td_wire_take_pair(&given, &header);)
        if (is_ours || describes_body(header.name))
            td_wire_put_pair(&block, header.name, header.value);
    td_wire_put_pair(&block, TD_STR("content-security-policy"),
                     td_str_of(is_ours ? page_policy : data_policy));
    for (size_t i = 0; i < TD_COUNT(always); i++)
        td_wire_put_pair(&block, td_str_of(always[i][0]), td_str_of(always[i][1]));
    td_str kept = td_arena_copy(x->arena, td_buf_str(&block));
    td_buf_fini(&block);
    return kept;
}

/* A browser adds the operator's login to a proxy by itself, and handlers log their headers. */
static bool is_credential(td_str name) {
    return td_str_is_i(name, "Cookie") || td_str_is_i(name, "Authorization");
}

void td_route_console_predict(td_exchange *x) {
    td_pairs kept = {td_arena_alloc(x->arena, x->headers.count * sizeof *kept.items), 0};
    for (size_t i = 0; i < x->headers.count; i++)
        if (!is_credential(x->headers.items[i].name))
            kept.items[kept.count++] = x->headers.items[i];
    x->headers = kept;
    td_route_predict(x);
}
