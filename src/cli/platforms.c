#include "cli/platforms.h"

#include <stdlib.h>

#include "api/api.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/log.h"
#include "base/url.h"
#include "config/sources.h"
#include "net/address.h"

/* In the order of the setting's choices. */
typedef enum { AUTO, NONE, SAGEMAKER, KSERVE, VERTEX } platform;

typedef struct {
    td_settings *settings;
    size_t models_named; /* as arguments */
    const char *title;
    const char *sign; /* what gave the platform away, and so the origin of its defaults */
    td_error *err;
} filling;

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* By the operator, for this start. */
static bool is_given(const td_settings *s, td_setting id) {
    return td_source_of(s, id) > TD_FROM_SNAPSHOT;
}

/* Other software has a PROTOCOL_VERSION too, and TorchServe's users set an envelope anywhere. */
static bool has_kserve_variables(void) {
    td_str version = td_str_of(variable("PROTOCOL_VERSION"));
    return (td_str_is_i(version, "v1") || td_str_is_i(version, "v2") ||
            td_str_is_i(version, "grpc-v2")) &&
           td_str_starts_i(td_str_of(variable("TS_SERVICE_ENVELOPE")), "kserve");
}

static platform detect(const td_settings *s, const char **sign) {
    const struct {
        bool seen;
        platform platform;
        const char *sign;
    } signs[] = {
        {td_number(s, TD_S_PLATFORM) != AUTO, (platform)td_number(s, TD_S_PLATFORM), "platform"},
        {is_given(s, TD_S_KSERVE_HTTP_PORT), KSERVE, "--http_port"},
        {is_given(s, TD_S_KSERVE_GRPC_PORT), KSERVE, "--grpc_port"},
        {td_str_is(td_base_name(td_text(s, TD_S_CONFIG_FILE)), "sagemaker-ts.properties"),
         SAGEMAKER, "--ts-config"},
        {variable("AIP_HTTP_PORT") != NULL, VERTEX, "AIP_HTTP_PORT"},
        {has_kserve_variables(), KSERVE, "PROTOCOL_VERSION"},
    };
    for (size_t i = 0; i < TD_COUNT(signs); i++) {
        *sign = signs[i].sign;
        if (signs[i].seen) return signs[i].platform;
    }
    return NONE;
}

/* With a variable's strength: it beats the properties file, and flags beat it. */
static bool impose(const filling *f, td_setting id, const char *text, const char *origin) {
    if (!td_settings_fill(f->settings, id, td_str_of(text), origin, f->err))
        return td_error_prefix(f->err, "%s: ", origin);
    if (!f->settings->values[id].filled_by) return true;
    char *shown = id == TD_S_LOAD_MODELS ? td_hide_url_secrets(text) : td_strdup(text);
    td_log(TD_INFO, "%s: %s=%s, from %s", f->title, td_setting_rows[id].key, shown, origin);
    free(shown);
    return true;
}

static bool fill(const filling *f, td_setting id, const char *text, const char *origin) {
    return !text || is_given(f->settings, id) || impose(f, id, text, origin);
}

static const char *host_or(const td_settings *s, const char *otherwise) {
    return is_given(s, TD_S_HOST) ? td_text(s, TD_S_HOST) : otherwise;
}

static bool fill_address(const filling *f, td_setting id, const char *usual_host, unsigned port,
                         const char *origin) {
    const char *host = host_or(f->settings, usual_host);
    bool needs_brackets = strchr(host, ':') && *host != '[';
    char *url = td_format(needs_brackets ? "http://[%s]:%u" : "http://%s:%u", host, port);
    bool ok = fill(f, id, url, origin);
    free(url);
    return ok;
}

static bool has_chosen_port(const td_settings *s) {
    return is_given(s, TD_S_PORT) || is_given(s, TD_S_INFERENCE_ADDRESS);
}

/* 0 if its address names none. */
static unsigned port_of(const td_settings *s, td_role role) {
    static const td_setting addresses[TD_ROLE_COUNT] = {
        TD_S_INFERENCE_ADDRESS, TD_S_MANAGEMENT_ADDRESS, TD_S_METRICS_ADDRESS};
    td_setting id = addresses[role];
    if (!*td_text(s, id) || td_source_of(s, TD_S_PORT) > td_source_of(s, id))
        return (unsigned)td_number(s, TD_S_PORT) + role;
    td_endpoint endpoint = {0};
    td_error ignored;
    return td_endpoint_parse(&endpoint, td_text(s, id), &ignored) ? endpoint.port : 0;
}

static bool is_free(const filling *f, unsigned port, const char *purpose) {
    for (td_role role = 0; role < TD_ROLE_COUNT; role++) {
        bool by_grpc =
            role == TD_ROLE_MANAGEMENT && td_number(f->settings, TD_S_GRPC_MANAGEMENT_PORT) == port;
        if (!by_grpc && port_of(f->settings, role) != port) continue;
        td_log(TD_WARN, "%s expects %s on port %u, which the %s API has; move that one", f->title,
               purpose, port, td_role_name(role));
        return false;
    }
    return true;
}

static bool fill_kserve_http(const filling *f) {
    const td_settings *s = f->settings;
    unsigned port = (unsigned)td_number(s, TD_S_KSERVE_HTTP_PORT);
    const char *origin = is_given(s, TD_S_KSERVE_HTTP_PORT) ? "--http_port" : f->sign;
    /* Management's usual place is KServe's for gRPC, so it goes where KServe's samples have it. */
    if (!has_chosen_port(s))
        return fill_address(f, TD_S_INFERENCE_ADDRESS, "0.0.0.0", port, origin) &&
               fill_address(f, TD_S_MANAGEMENT_ADDRESS, "127.0.0.1", port + 5, origin) &&
               fill_address(f, TD_S_METRICS_ADDRESS, "0.0.0.0", port + 2, origin);
    if (port_of(s, TD_ROLE_INFERENCE) == port || !is_free(f, port, "inference")) return true;
    return fill_address(f, TD_S_EXTRA_INFERENCE_ADDRESS, "0.0.0.0", port, origin);
}

/* A properties file's gRPC port is the one that KServe's wrapper passed calls on to, so it gives
 * way to the one that clients call. */
static bool fill_kserve_grpc(const filling *f) {
    const td_settings *s = f->settings;
    const char *origin = is_given(s, TD_S_KSERVE_GRPC_PORT) ? "--grpc_port" : f->sign;
    bool turned_off = is_given(s, TD_S_ENABLE_GRPC) && !td_enabled(s, TD_S_ENABLE_GRPC);
    if (turned_off || td_source_of(s, TD_S_GRPC_INFERENCE_PORT) > TD_FROM_FILE ||
        !is_free(f, (unsigned)td_number(s, TD_S_KSERVE_GRPC_PORT), "gRPC"))
        return true;
    return impose(f, TD_S_GRPC_INFERENCE_PORT, td_text(s, TD_S_KSERVE_GRPC_PORT), origin) &&
           impose(f, TD_S_GRPC_INFERENCE_HOST, host_or(s, "0.0.0.0"), origin);
}

static bool fill_kserve(const filling *f) {
    return fill_kserve_http(f) && fill_kserve_grpc(f);
}

static bool fill_vertex_port(const filling *f) {
    const td_settings *s = f->settings;
    const char *given = variable("AIP_HTTP_PORT"), *text = given ? given : "8080";
    const char *origin = given ? "AIP_HTTP_PORT" : f->sign;
    int64_t port = 0;
    bool is_number = td_str_to_int(td_str_trim(td_str_of(text)), &port);
    if (has_chosen_port(s)) {
        if (given && port != port_of(s, TD_ROLE_INFERENCE))
            td_log(TD_WARN, "AIP_HTTP_PORT is ignored: %s calls port %s, but %s chooses another",
                   f->title, text, is_given(s, TD_S_PORT) ? "port" : "inference_address");
        return true;
    }
    if (!is_number || port < 1 || port > UINT16_MAX - 2)
        return td_fail(f->err, TD_INVALID, "%s: expected a whole number from 1 to %d; got '%s'",
                       origin, UINT16_MAX - 2, text);
    /* Not by `port`, which would also move the addresses that a properties file gives. */
    return fill_address(f, TD_S_INFERENCE_ADDRESS, "0.0.0.0", (unsigned)port, origin) &&
           fill_address(f, TD_S_MANAGEMENT_ADDRESS, "127.0.0.1", (unsigned)port + 1, origin) &&
           fill_address(f, TD_S_METRICS_ADDRESS, "127.0.0.1", (unsigned)port + 2, origin);
}

static bool fill_vertex_route(const filling *f, td_setting id, const char *name, const char *verb) {
    const char *endpoint = variable("AIP_ENDPOINT_ID"), *model = variable("AIP_DEPLOYED_MODEL_ID");
    if (variable(name) && is_given(f->settings, id))
        td_log(TD_WARN, "%s is ignored: %s is set", name, td_setting_rows[id].key);
    if (variable(name) || !endpoint || !model) return fill(f, id, variable(name), name);
    char *path = td_format("/v1/endpoints/%s/deployedModels/%s%s", endpoint, model, verb);
    bool ok = fill(f, id, path, "AIP_ENDPOINT_ID and AIP_DEPLOYED_MODEL_ID");
    free(path);
    return ok;
}

static bool fill_vertex_model(const filling *f) {
    const td_settings *s = f->settings;
    const char *uri = variable("AIP_STORAGE_URI"), *name = td_text(s, TD_S_MODEL_NAME);
    if (!uri) return true;
    if (f->models_named || is_given(s, TD_S_LOAD_MODELS) || is_given(s, TD_S_MODEL_SNAPSHOT)) {
        td_log(TD_INFO, "AIP_STORAGE_URI is not loaded: other models are named");
        return true;
    }
    if (strchr(uri, ','))
        return td_fail(f->err, TD_INVALID, "AIP_STORAGE_URI: a model's location cannot hold a ','");
    /* Its last segment is seldom a name, and Google's own image calls the model so. */
    char *entry = td_format("%s%s", *name ? "" : "model=", uri);
    bool ok = impose(f, TD_S_LOAD_MODELS, entry, "AIP_STORAGE_URI");
    free(entry);
    return ok;
}

static bool fill_vertex(const filling *f) {
    return fill_vertex_port(f) &&
           fill_vertex_route(f, TD_S_PREDICT_ROUTE, "AIP_PREDICT_ROUTE", ":predict") &&
           fill_vertex_route(f, TD_S_HEALTH_ROUTE, "AIP_HEALTH_ROUTE", "") && fill_vertex_model(f);
}

/* The launcher writes the properties. Release 2.0.25 lacks a line break between its fixed keys and
 * the rest, which loses two of them. A single model has no need of the model API, so it stays off.
 */
static bool fill_sagemaker(const filling *f) {
    td_str glued = td_str_of(td_json_get_text(f->settings->file.entries, "enable_model_api"));
    if (!td_str_starts_i(glued, "truedefault_response_timeout=")) return true;
    bool many = td_str_is(td_str_of(variable("SAGEMAKER_MULTI_MODEL")), "true");
    return (!many || impose(f, TD_S_ENABLE_MODEL_API, "true", "SAGEMAKER_MULTI_MODEL")) &&
           fill(f, TD_S_RESPONSE_TIMEOUT, variable("SAGEMAKER_MODEL_SERVER_TIMEOUT"),
                "SAGEMAKER_MODEL_SERVER_TIMEOUT");
}

static const struct {
    const char *choice, *title;
    bool (*fill)(const filling *f);
} platforms[] = {
    [SAGEMAKER] = {"sagemaker", "SageMaker", fill_sagemaker},
    [KSERVE] = {"kserve", "KServe", fill_kserve},
    [VERTEX] = {"vertex", "Vertex AI", fill_vertex},
};

static bool check_route(const td_settings *s, td_setting id, td_error *err) {
    const char *path = td_text(s, id);
    if (!*path || (*path == '/' && !strpbrk(path, "?# "))) return true;
    char *origin = td_setting_origin(s, id);
    td_fail(err, TD_INVALID, "%s from %s: expected a path such as /mine, with no query; got '%s'",
            td_setting_rows[id].key, origin, path);
    free(origin);
    return false;
}

static void warn_of_unused_flags(const td_settings *s) {
    static const td_setting flags[] = {TD_S_KSERVE_HTTP_PORT, TD_S_KSERVE_GRPC_PORT};
    for (size_t i = 0; i < TD_COUNT(flags); i++)
        if (is_given(s, flags[i]))
            td_log(TD_WARN, "%s is ignored: platform is %s", td_setting_rows[flags[i]].flag,
                   td_text(s, TD_S_PLATFORM));
}

static bool fill_platform(td_invocation *in, td_error *err) {
    td_settings *s = &in->settings;
    filling f = {.settings = s, .models_named = in->positional_count, .err = err};
    platform found = detect(s, &f.sign);
    if (found != KSERVE) warn_of_unused_flags(s);
    if (found == NONE) return true;
    f.title = platforms[found].title;
    if (td_number(s, TD_S_PLATFORM) == AUTO) {
        td_log(TD_INFO, "The platform is %s, going by %s; --platform none ignores it", f.title,
               f.sign);
        s->values[TD_S_PLATFORM].source = TD_FROM_DEFAULT; /* even if a flag said auto */
        td_settings_fill(s, TD_S_PLATFORM, td_str_of(platforms[found].choice), f.sign, err);
    }
    if (!td_enabled(s, TD_S_DISABLE_TOKENS) && !*td_text(s, TD_S_INFERENCE_KEY))
        td_log(TD_WARN,
               "Keys are on, and %s's requests bring none. Pass --disable-token-auth, or set "
               "TORCHD_INFERENCE_KEY and give callers that",
               f.title);
    return platforms[found].fill(&f);
}

bool td_platform_fill(td_invocation *in, td_error *err) {
    return fill_platform(in, err) && check_route(&in->settings, TD_S_PREDICT_ROUTE, err) &&
           check_route(&in->settings, TD_S_HEALTH_ROUTE, err);
}

void td_platform_adopt_folder(td_invocation *in) {
    td_settings *s = &in->settings;
    const char *sign = NULL;
    td_error later; /* it comes again with the other sources */
    if (in->positional_count != 1 || is_given(s, TD_S_CONFIG_FILE) ||
        !td_settings_read_env(s, &later) || detect(s, &sign) != KSERVE)
        return;
    char *file = td_format("%s/config/config.properties", in->positional[0]);
    char *store = td_format("%s/model-store", in->positional[0]);
    if (td_is_file(file) && td_is_dir(store)) {
        td_log(TD_INFO, "KServe: %s is the store, and %s the properties", store, file);
        td_settings_fill(s, TD_S_CONFIG_FILE, td_str_of(file), sign, &later);
        td_settings_fill(s, TD_S_MODEL_STORE, td_str_of(store), "the folder to serve", &later);
        in->positional_count = 0;
    }
    free(file);
    free(store);
}

/* The launcher wants exactly one process with this argument. Children have it only until they
 * exec, and the launcher looks again if it meets one. */
void td_platform_show_server(const td_settings *s, int argc, char **argv) {
    if (td_number(s, TD_S_PLATFORM) != SAGEMAKER) return;
    size_t room = 0;
    for (int i = 0; i < argc && argv[i] == argv[0] + room; i++) room += strlen(argv[i]) + 1;
    if (room < sizeof TD_TORCHSERVE_MAIN_CLASS) {
        td_log(TD_WARN, "SageMaker's launcher will not find this server: its command is too short");
        return;
    }
    memset(argv[0], 0, room);
    memcpy(argv[0], TD_TORCHSERVE_MAIN_CLASS, sizeof TD_TORCHSERVE_MAIN_CLASS);
}
