#include "base/url.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/buf.h"

bool td_is_url(const char *text) {
    const char *end = text;
    while (isalnum((unsigned char)*end) || (*end && strchr("+-.", *end))) end++;
    return end > text && strncmp(end, "://", 3) == 0;
}

bool td_is_hub_url(const char *text) {
    return td_str_starts_i(td_str_of(text), TD_HUB_SCHEME);
}

/* Where the user and password end, or NULL. A password may hold a '/' or a '?' that nobody escaped,
 * and then looks like a port that is no number. */
static const char *end_of_user(const char *host) {
    size_t len = strcspn(host, "/?#");
    const char *at = memrchr(host, '@', len), *colon = memrchr(host, ':', len);
    if (at || !colon || host[len - 1] == ']') return at;
    return colon + 1 + strspn(colon + 1, "0123456789") < host + len ? strchr(host, '@') : NULL;
}

char *td_hide_url_secrets(const char *location) {
    const char *mark = strstr(location, "://");
    if (!mark) return td_strdup(location);
    const char *host = mark + 3, *at = end_of_user(host), *rest = at ? at : host;
    size_t plain = strcspn(rest, "?#");
    return td_format("%.*s%s%.*s%s", (int)(host - location), location, at ? TD_URL_HIDDEN : "",
                     (int)plain + (rest[plain] != '\0'), rest, rest[plain] ? TD_URL_HIDDEN : "");
}

char *td_hide_secrets_of_urls(const char *list) {
    td_buf shown = {0};
    for (td_str rest = td_str_of(list); rest.len;) {
        char *item = td_str_dup(td_str_cut(&rest, ',')), *hidden = td_hide_url_secrets(item);
        td_buf_printf(&shown, "%s%s", hidden, rest.len ? "," : "");
        free(hidden);
        free(item);
    }
    return td_buf_cstr(&shown);
}
