/* Finding a call's method, and the translation that suits most: field by field, by name. */
#include <stdio.h>

#include "api/grpc_front.h"

const td_rpc_service *const td_rpc_services[] = {
    &td_rpc_inference, &td_rpc_oip,        &td_rpc_torchserve_oip,     &td_rpc_management,
    &td_rpc_health,    &td_rpc_reflection, &td_rpc_reflection_v1alpha, NULL,
};

const td_route *td_rpc_route(td_role role, const char *http_method, const char *path) {
    const td_route *route = td_routes;
    while (route->path && (route->role != role || strcmp(route->path, path) != 0 ||
                           (route->method && strcmp(route->method, http_method) != 0)))
        route++;
    if (!route->path) abort(); /* a test calls every method */
    return route;
}

static bool is_on_port(const td_rpc_method *method, const td_port *port) {
    return method->serve || port->roles & 1U << method->role;
}

bool td_rpc_is_served(const td_rpc_service *service, const td_port *port) {
    for (const td_rpc_method *method = service->methods; method->name; method++)
        if (is_on_port(method, port)) return true;
    return false;
}

bool td_rpc_find_method(td_rpc *rpc, td_error *err) {
    td_str name = td_str_of(rpc->head->method), service_name = td_str_cut(&name, '/');
    const td_rpc_service *const *service = td_rpc_services;
    while (*service && !td_str_is(service_name, (*service)->descriptor->name)) service++;
    const td_rpc_method *method = *service ? (*service)->methods : NULL;
    while (method && method->name && !td_str_is(name, method->name)) method++;
    if (!method || !method->name)
        return td_fail(err, TD_NO_ROUTE, "torchd has no method %.200s. Reflection lists its own",
                       rpc->head->method);
    if (!is_on_port(method, rpc->port))
        return td_fail(err, TD_NO_ROUTE, "%s belongs to the gRPC %s port", rpc->head->method,
                       td_role_name(method->role));
    rpc->method = method;
    rpc->types =
        protobuf_c_service_descriptor_get_method_by_name((*service)->descriptor, method->name);
    if (!method->serve) rpc->route = td_rpc_route(method->role, method->http_method, method->path);
    return true;
}

bool td_rpc_name_model(td_rpc_exchange *e, const char *name, const char *version, td_error *err) {
    e->exchange.params = (td_path_params){.model = td_str_of(name), .version = td_str_of(version)};
    if (!e->exchange.params.model.len)
        return td_fail(err, TD_INVALID, "Parameter model_name is required.");
    return e->exchange.params.version.len || !strstr(e->exchange.route->path, "{version}") ||
           td_fail(err, TD_INVALID, "Parameter model_version is required.");
}

/* Empty if it is not set, or is no plain field. */
static const char *field_text(td_rpc_exchange *e, const ProtobufCFieldDescriptor *field) {
    const void *value = (const char *)e->request + field->offset;
    if (field->type == PROTOBUF_C_TYPE_STRING) return *(char *const *)value;
    if (field->type == PROTOBUF_C_TYPE_BOOL)
        return *(const protobuf_c_boolean *)value ? "true" : "false";
    if (field->type != PROTOBUF_C_TYPE_INT32 || *(const int32_t *)value <= 0) return "";
    char digits[16];
    snprintf(digits, sizeof digits, "%d", *(const int32_t *)value);
    return td_arena_copy(&e->arena, td_str_of(digits)).ptr;
}

bool td_rpc_read_fields(td_rpc_exchange *e, td_error *err) {
    const ProtobufCMessageDescriptor *type = e->rpc->types->input;
    td_exchange *x = &e->exchange;
    bool names_model = strstr(x->route->path, "{model}");
    const char *model = NULL, *version = NULL;
    x->query.items = td_arena_alloc(x->arena, type->n_fields * sizeof *x->query.items);
    for (const ProtobufCFieldDescriptor *f = type->fields; f < type->fields + type->n_fields; f++) {
        td_str name = td_str_of(f->name);
        const char *text = field_text(e, f);
        if (names_model && (td_str_is(name, "name") || td_str_is(name, "model_name"))) {
            model = text;
        } else if (td_str_ends_i(name, "version")) {
            version = text;
        } else if (*text) {
            x->query.items[x->query.count++] = (td_pair){name, td_str_of(text)};
        }
    }
    return !names_model || td_rpc_name_model(e, model, version, err);
}

bool td_rpc_write_fields(td_rpc_exchange *e, unsigned status, const json_t *doc, td_error *err) {
    if (status >= 300) {
        td_fail(err, TD_REFUSED, "%s", td_str_of(td_json_get_text(doc, "error")).ptr);
        err->status = status;
        return false;
    }
    const char *wrapper = e->rpc->method->wrapper;
    json_t *wrapped = wrapper ? json_pack("{sO}", wrapper, doc) : NULL;
    td_rpc_send(e->rpc,
                td_message_from_json(&e->arena, e->rpc->types->output, wrapped ? wrapped : doc));
    json_decref(wrapped);
    return true;
}
