#include "trace/options.h"

#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/log.h"
#include "base/random.h"

#define OTLP "OTEL_EXPORTER_OTLP_"
#define TRACES OTLP "TRACES_"
#define SAMPLER "OTEL_TRACES_SAMPLER"

enum { MAX_PAIRS = 64, MAX_PAIRS_BYTES = 16 * 1024 };

/* The first of a row's variables that is set stands in for its setting. */
static const char *const stand_ins[TD_SETTING_COUNT][2] = {
    [TD_S_TRACE_ENDPOINT] = {TRACES "ENDPOINT", OTLP "ENDPOINT"},
    [TD_S_TRACE_HEADERS] = {TRACES "HEADERS", OTLP "HEADERS"},
    [TD_S_TRACE_CA_FILE] = {TRACES "CERTIFICATE", OTLP "CERTIFICATE"},
    [TD_S_TRACE_SERVICE] = {"OTEL_SERVICE_NAME"},
    [TD_S_TRACE_RESOURCE] = {"OTEL_RESOURCE_ATTRIBUTES"},
    [TD_S_TRACE_RATIO] = {SAMPLER "_ARG"},
    [TD_S_TRACE_DELAY] = {"OTEL_BSP_SCHEDULE_DELAY"},
    [TD_S_TRACE_TIMEOUT] = {TRACES "TIMEOUT", OTLP "TIMEOUT"},
    [TD_S_TRACE_QUEUE_SIZE] = {"OTEL_BSP_MAX_QUEUE_SIZE"},
};

/* Variables of which only some values are followed. */
static const struct {
    const char *names, *values, *fact;
} choices[] = {
    {TRACES "PROTOCOL " OTLP "PROTOCOL", "http/protobuf",
     "spans go as http/protobuf, which collectors take on port 4318"},
    {TRACES "COMPRESSION " OTLP "COMPRESSION", "gzip none", "it may be gzip or none"},
    {"OTEL_TRACES_EXPORTER", "otlp", "spans go by OTLP while tracing is on"},
    {"OTEL_SDK_DISABLED", "false", "only --tracing switches torchd's spans"},
    {"OTEL_PROPAGATORS", "tracecontext tracecontext,baggage", "torchd reads only traceparent"},
    {SAMPLER,
     "always_on always_off traceidratio parentbased_always_on parentbased_always_off "
     "parentbased_traceidratio",
     "it may be always_on, always_off or traceidratio, each also after parentbased_"},
};

typedef struct {
    td_settings settings;
    const char *origins[TD_SETTING_COUNT]; /* the variable that gave the value, or NULL */
} merged;

static td_str variable(const char *name) {
    return td_str_trim(td_str_of(name ? getenv(name) : NULL));
}

static bool lists(const char *words, td_str word) {
    for (td_str rest = td_str_of(words); rest.len;) {
        td_str item = td_str_cut(&rest, ' ');
        if (item.len == word.len && strncasecmp(item.ptr, word.ptr, word.len) == 0) return true;
    }
    return false;
}

static bool stands_in(td_setting id, td_str name) {
    return td_str_is(name, stand_ins[id][0]) || td_str_is(name, stand_ins[id][1]);
}

bool td_trace_is_header_variable(td_str name) {
    return stands_in(TD_S_TRACE_HEADERS, name);
}

/* NULL if it is followed, or is plainly for something other than spans. */
static const char *why_ignored(td_str name, td_str value) {
    static const char *const others[] = {"METRIC", "LOG", "BLRP", "PYTHON"};
    for (size_t i = 0; i < TD_COUNT(choices); i++)
        if (lists(choices[i].names, name))
            return lists(choices[i].values, value) ? NULL : choices[i].fact;
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++)
        if (stands_in(id, name)) return NULL;
    for (size_t i = 0; i < TD_COUNT(others); i++)
        if (memmem(name.ptr, name.len, others[i], strlen(others[i]))) return NULL;
    return "torchd's tracing has no such option";
}

static void warn_of_ignored_variables(void) {
    for (char **entry = environ; *entry; entry++) {
        if (strncmp(*entry, "OTEL_", 5) != 0) continue;
        td_str value = td_str_of(*entry), name = td_str_cut(&value, '=');
        value = td_str_trim(value);
        const char *why = value.len ? why_ignored(name, value) : NULL;
        if (why) td_log(TD_WARN, "%.*s is ignored: %s", TD_STR_ARG(name), why);
    }
}

/* Any other source is stronger. */
static bool stand_in(merged *m, td_setting id, td_str text, td_error *err) {
    return td_source_of(&m->settings, id) != TD_FROM_DEFAULT ||
           td_settings_set(&m->settings, id, text, TD_FROM_ENV, err);
}

static void merge_sampler(merged *m) {
    td_str name = variable(SAMPLER);
    td_error ignored;
    if (why_ignored(TD_STR(SAMPLER), name)) return;
    if (!td_str_starts_i(name, "parentbased_"))
        stand_in(m, TD_S_TRACE_FOLLOW_PARENT, TD_STR("false"), &ignored);
    if (td_str_ends_i(name, "ratio")) return;
    stand_in(m, TD_S_TRACE_RATIO, td_str_ends_i(name, "on") ? TD_STR("1") : TD_STR("0"), &ignored);
}

/* A bad number is only warned of, as OpenTelemetry prescribes. */
static void merge_variables(merged *m) {
    merge_sampler(m);
    for (td_setting id = 0; id < TD_SETTING_COUNT; id++) {
        const char *name = stand_ins[id][variable(stand_ins[id][0]).len ? 0 : 1];
        if (!variable(name).len || td_source_of(&m->settings, id) != TD_FROM_DEFAULT) continue;
        td_error err;
        m->origins[id] = name;
        if (!stand_in(m, id, variable(name), &err))
            td_log(TD_WARN, "%s is ignored: %s", name, err.message);
    }
}

static const char *given_as(const merged *m, td_setting id) {
    return m->origins[id] ? m->origins[id] : td_setting_rows[id].key;
}

static bool refuse(const merged *m, td_setting id, const char *why, td_error *err) {
    return td_fail(err, TD_INVALID, "%s: %s", given_as(m, id), why);
}

static bool read_url(const merged *m, json_t *job, td_error *err) {
    const td_setting id = TD_S_TRACE_ENDPOINT;
    const char *url = td_text(&m->settings, id), *origin = m->origins[id];
    bool is_web =
        td_str_starts_i(td_str_of(url), "http://") || td_str_starts_i(td_str_of(url), "https://");
    const char *host = is_web ? strstr(url, "://") + 3 : "";
    const char *path = host + strcspn(host, "/?#"), *query = path + strcspn(path, "?#");
    if (host == path || strpbrk(url, " \t\r\n"))
        return refuse(m, id, "expected a URL such as http://collector:4318", err);
    /* Snapshots and `torchd config` would show them. */
    if (!origin && (*query || strchr(host, '@')))
        return refuse(m, id, "it may hold no password or query; use trace_headers for a key", err);
    /* Platforms often set the variable to that, and gRPC's refusal would explain nothing. */
    if (td_str_ends_i((td_str){host, (size_t)(path - host)}, ":4317"))
        td_log(TD_WARN,
               "%s has port 4317, where collectors usually take gRPC. torchd sends HTTP, which "
               "they take on 4318",
               given_as(m, id));
    bool is_base = origin ? origin == stand_ins[id][1] : query - path <= 1;
    int kept = (int)(query - url) - (is_base && query[-1] == '/');
    char *whole = td_format("%.*s%s%s", kept, url, is_base ? "/v1/traces" : "", query);
    json_object_set_new(job, "url", td_json_text(whole));
    free(whole);
    return true;
}

/* A new string, or NULL if it holds a control character. */
static json_t *percent_decoded(td_str text) {
    td_buf plain = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < text.len; i++) {
        char c = text.ptr[i];
        if (c == '%' && i + 2 < text.len && isxdigit((unsigned char)text.ptr[i + 1]) &&
            isxdigit((unsigned char)text.ptr[i + 2])) {
            c = (char)strtol((char[]){text.ptr[i + 1], text.ptr[i + 2], '\0'}, NULL, 16);
            i += 2;
        }
        ok = !iscntrl((unsigned char)c);
        td_buf_add_char(&plain, c);
    }
    json_t *decoded = ok ? td_json_str(td_buf_str(&plain)) : NULL;
    td_buf_fini(&plain);
    return decoded;
}

static bool is_name(td_str name) {
    for (size_t i = 0; i < name.len; i++)
        if (name.ptr[i] <= ' ' || name.ptr[i] > '~' || strchr(":;\"", name.ptr[i])) return false;
    return name.len > 0;
}

/* No message repeats the text, which may be a secret. */
static bool read_pairs(const merged *m, td_setting id, json_t *into, td_error *err) {
    td_str rest = td_str_of(td_text(&m->settings, id));
    for (size_t count = 0; rest.len; count++) {
        if (count == MAX_PAIRS || rest.len > MAX_PAIRS_BYTES)
            return refuse(m, id, "it may have 64 pairs, and 16 KiB in all", err);
        td_str pair = td_str_trim(td_str_cut(&rest, ',')), value = pair;
        if (!pair.len) continue;
        td_str name = td_str_trim(td_str_cut(&value, '='));
        if (!is_name(name) || !memchr(pair.ptr, '=', pair.len) ||
            json_object_setn_new(into, name.ptr, name.len, percent_decoded(td_str_trim(value))))
            return refuse(m, id,
                          "expected NAME=VALUE,NAME=VALUE, with %2C for a comma in a value and no "
                          "control characters",
                          err);
    }
    return true;
}

static bool read_resource(const merged *m, json_t *resource, td_error *err) {
    char host[256] = "", instance[TD_UUID_CHARS + 1];
    gethostname(host, sizeof host - 1);
    td_random_uuid(instance);
    json_object_update_new(resource, json_pack("{ss ss so si}", "service.version", TORCHD_VERSION,
                                               "service.instance.id", instance, "host.name",
                                               td_json_text(host), "process.pid", (int)getpid()));
    if (!read_pairs(m, TD_S_TRACE_RESOURCE, resource, err)) return false;
    if (td_source_of(&m->settings, TD_S_TRACE_SERVICE) != TD_FROM_DEFAULT ||
        !json_object_get(resource, "service.name"))
        json_object_set_new(resource, "service.name",
                            td_setting_json(&m->settings, TD_S_TRACE_SERVICE));
    return true;
}

static bool read_ca_file(const merged *m, json_t *job, td_error *err) {
    const char *path = td_text(&m->settings, TD_S_TRACE_CA_FILE);
    if (*path && !td_is_file(path)) return refuse(m, TD_S_TRACE_CA_FILE, "it names no file", err);
    if (!*path) path = td_str_of(getenv("SSL_CERT_FILE")).ptr;
    if (*path) json_object_set_new(job, "ca_file", td_json_text(path));
    return true;
}

bool td_trace_options_read(td_trace_options *o, const td_settings *given, td_error *err) {
    merged m = {0};
    const td_settings *s = &m.settings;
    td_settings_copy(&m.settings, given);
    warn_of_ignored_variables();
    merge_variables(&m);
    td_str compression = variable(TRACES "COMPRESSION");
    if (!compression.len) compression = variable(OTLP "COMPRESSION");
    json_t *headers = json_object(), *resource = json_object();
    *o = (td_trace_options){
        .sampler = {strtod(td_text(s, TD_S_TRACE_RATIO), NULL),
                    td_enabled(s, TD_S_TRACE_FOLLOW_PARENT)},
        .delay_us = td_number(s, TD_S_TRACE_DELAY) * TD_MS,
        .timeout_us = td_number(s, TD_S_TRACE_TIMEOUT) * TD_MS,
        .queue_size = (uint32_t)td_number(s, TD_S_TRACE_QUEUE_SIZE),
        .uses_header_variables = m.origins[TD_S_TRACE_HEADERS] != NULL,
        .job = json_pack("{so so so sb}", "headers", headers, "resource", resource, "timeout_ms",
                         td_setting_json(s, TD_S_TRACE_TIMEOUT), "gzip",
                         td_str_is_i(compression, "gzip")),
    };
    bool ok = read_url(&m, o->job, err) && read_pairs(&m, TD_S_TRACE_HEADERS, headers, err) &&
              read_resource(&m, resource, err) && read_ca_file(&m, o->job, err);
    td_settings_fini(&m.settings);
    return ok;
}

void td_trace_options_note_unused(const td_settings *s) {
    if (td_source_of(s, TD_S_TRACING) != TD_FROM_DEFAULT) return; /* off by choice */
    for (td_setting id = TD_S_TRACE_ENDPOINT; id <= TD_S_TRACE_QUEUE_SIZE; id++)
        if (td_source_of(s, id) != TD_FROM_DEFAULT)
            td_log(TD_WARN, "%s is ignored: tracing is off; add --tracing",
                   td_setting_rows[id].key);
    const char *const *names = stand_ins[TD_S_TRACE_ENDPOINT];
    if (variable(names[0]).len || variable(names[1]).len)
        td_log(TD_INFO, "%s is set, but torchd sends no spans without --tracing",
               names[variable(names[0]).len ? 0 : 1]);
}
