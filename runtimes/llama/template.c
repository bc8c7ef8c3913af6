#include "template.h"

#include <stdio.h>
#include <string.h>

enum { MAX_TEMPLATES = 256, PROBE_BYTES = 2048 };

typedef struct {
    char text[PROBE_BYTES];
} probe;

/* False if llama.cpp does not know the template. */
static bool try_template(const lcpp_api *api, const char *template, probe *result) {
    static const lcpp_message chat[] = {
        {"system", " 1 "}, {"user", " 2 "}, {"assistant", " 3 "}, {"user", " 4 "}};
    *result = (probe){""};
    return api->llama_chat_apply_template(template, chat, sizeof chat / sizeof *chat, true,
                                          result->text, PROBE_BYTES - 1) >= 0;
}

/* llama.cpp would take "mistral.jinja" or "mistral-v9" for a template in Llama 2's format. */
static bool is_unknown_name(const char *given, const char *const *names) {
    while (*names && strcmp(*names, given) != 0) names++;
    return *given && !*names && !strpbrk(given, "{<[\n");
}

td_plugin_status lcpp_choose_template(lcpp_model *m, const char *given) {
    const lcpp_api *api = &m->api;
    td_plugin_host *host = api->host;
    const char *template = *given ? given : api->llama_model_chat_template(m->model, NULL);
    const char *names[MAX_TEMPLATES] = {0};
    api->llama_chat_builtin_templates(names, MAX_TEMPLATES - 1);
    probe wanted, found;
    bool misnamed = is_unknown_name(given, names);
    if (template && !misnamed && try_template(api, template, &wanted)) {
        /* llama.cpp runs no Jinja. It goes by a template's tags, and does not say which it saw. */
        const char **name = names;
        while (*name && !(try_template(api, *name, &found) && !strcmp(found.text, wanted.text)))
            name++;
        host->log(host, TD_PLUGIN_INFO, "chats in the format %s",
                  *name ? *name : "of its template");
        m->chat_template = strdup(template);
        return TD_PLUGIN_OK;
    }
    char *why = m->why_no_chat;
    size_t room = sizeof m->why_no_chat;
    if (template)
        snprintf(why, room, "The %schat template '%.60s%s' cannot be applied: %s",
                 *given ? "" : "model's own ", template, strlen(template) > 60 ? "..." : "",
                 misnamed ? "no file or format has that name" : "llama.cpp does not know it");
    else
        snprintf(why, room, "This model has no chat template");
    snprintf(why + strlen(why), room - strlen(why),
             ". Use /v1/completions, or give --chat-template one of");
    for (const char **name = names; *name; name++)
        snprintf(why + strlen(why), room - strlen(why), "%s %s", name == names ? "" : ",", *name);
    if (*given) return host->fail(host, TD_PLUGIN_FAILED, "%s", why);
    if (template) host->log(host, TD_PLUGIN_WARN, "%s", why);
    return TD_PLUGIN_OK;
}
