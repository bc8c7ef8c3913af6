/* URLs as text, for code that shows or stores one. The download helper parses them properly. */
#pragma once

#include <stdbool.h>

/* Stands for a URL's user and password, or for its query, either of which can be a credential. */
#define TD_URL_HIDDEN "***"

#define TD_HUB_SCHEME "hf://"

/* Whether it starts with a scheme and "://". */
bool td_is_url(const char *text);
/* Whether it names a file of the Hugging Face hub. */
bool td_is_hub_url(const char *text);
/* A new string: the URL with those parts hidden. Any other location stays as it is. */
char *td_hide_url_secrets(const char *location);
/* The same for text in which a comma ends each location. */
char *td_hide_secrets_of_urls(const char *list);
