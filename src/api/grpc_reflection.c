/* gRPC's standard reflection, from the descriptors that protoc made of proto/. */
#include <descriptors.pb-c.h>
#include <reflection_v1alpha.pb-c.h>

#include "api/grpc_front.h"

typedef Grpc__Reflection__V1__ServerReflectionRequest reflection_request;
typedef Grpc__Reflection__V1__ServerReflectionResponse reflection_response;
#define ASKS(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_REQUEST__MESSAGE_REQUEST_##name
#define TELLS(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__MESSAGE_RESPONSE_##name
#define NEW(arena, name) td_message_new(arena, &grpc__reflection__v1__##name##__descriptor)

static const unsigned char descriptor_set[] = {
#include <services.descriptors.inc>
};

typedef struct {
    td_arena *arena;
    const Torchd__DescriptorSet *set;
    const Torchd__FileDescriptor **files; /* the set's, read */
} catalog;

static const void *read_own(td_arena *arena, const ProtobufCMessageDescriptor *type, td_str bytes) {
    td_error err;
    size_t taken_bytes = 0;
    const void *message = td_message_read(arena, type, bytes, &taken_bytes, &err);
    if (!message) abort();
    return message;
}

static catalog read_catalog(td_arena *arena) {
    catalog c = {.arena = arena};
    c.set = read_own(arena, &torchd__descriptor_set__descriptor,
                     (td_str){(const char *)descriptor_set, sizeof descriptor_set});
    c.files = td_arena_alloc(arena, c.set->n_file * sizeof(void *));
    for (size_t i = 0; i < c.set->n_file; i++)
        c.files[i] =
            read_own(arena, &torchd__file_descriptor__descriptor, td_bytes_view(c.set->file[i]));
    return c;
}

static bool lists(Torchd__FileDescriptor__Named *const *items, size_t count, td_str name) {
    for (size_t i = 0; i < count; i++)
        if (td_str_is(name, items[i]->name)) return true;
    return false;
}

/* A method, a field or a nested type is where its outermost name is. */
static bool declares(const Torchd__FileDescriptor *file, const char *symbol) {
    size_t len = strlen(file->package);
    if (strncmp(symbol, file->package, len) != 0 || symbol[len] != '.') return false;
    td_str rest = td_str_of(symbol + len + 1), name = td_str_cut(&rest, '.');
    return lists(file->service, file->n_service, name) ||
           lists(file->message_type, file->n_message_type, name) ||
           lists(file->enum_type, file->n_enum_type, name);
}

static bool is_named(const Torchd__FileDescriptor *file, const char *name) {
    return strcmp(file->name, name) == 0;
}

/* Adds the file that fits, and then those that it imports. None of ours imports two. */
static void add_file(const catalog *c, bool (*fits)(const Torchd__FileDescriptor *, const char *),
                     const char *name, Grpc__Reflection__V1__FileDescriptorResponse *found) {
    for (size_t i = 0; i < c->set->n_file; i++) {
        if (!fits(c->files[i], name)) continue;
        found->file_descriptor_proto[found->n_file_descriptor_proto++] = c->set->file[i];
        if (c->files[i]->n_dependency) add_file(c, is_named, c->files[i]->dependency[0], found);
        return;
    }
}

static void list_services(const td_rpc *rpc, td_arena *arena, reflection_response *response) {
    Grpc__Reflection__V1__ListServiceResponse *list = NEW(arena, list_service_response);
    size_t count = 0;
    while (td_rpc_services[count]) count++;
    list->service = td_arena_alloc(arena, count * sizeof(void *));
    for (size_t i = 0; i < count; i++) {
        if (!td_rpc_is_served(td_rpc_services[i], rpc->port)) continue;
        list->service[list->n_service] = NEW(arena, service_response);
        list->service[list->n_service++]->name = (char *)td_rpc_services[i]->descriptor->name;
    }
    response->message_response_case = TELLS(LIST_SERVICES_RESPONSE);
    response->list_services_response = list;
}

static void look_up(const reflection_request *request, td_arena *arena,
                    reflection_response *response) {
    catalog c = read_catalog(arena);
    Grpc__Reflection__V1__FileDescriptorResponse *found = NEW(arena, file_descriptor_response);
    found->file_descriptor_proto = td_arena_alloc(arena, c.set->n_file * sizeof *c.set->file);
    bool asks_extensions = request->message_request_case == ASKS(ALL_EXTENSION_NUMBERS_OF_TYPE);
    if (request->message_request_case == ASKS(FILE_BY_FILENAME)) {
        add_file(&c, is_named, request->file_by_filename, found);
    } else if (request->message_request_case == ASKS(FILE_CONTAINING_SYMBOL)) {
        add_file(&c, declares, request->file_containing_symbol, found);
    } else if (asks_extensions) {
        add_file(&c, declares, request->all_extension_numbers_of_type, found);
    }
    if (!found->n_file_descriptor_proto) {
        response->message_response_case = TELLS(ERROR_RESPONSE);
        response->error_response = NEW(arena, error_response);
        response->error_response->error_code = TD_GRPC_NOT_FOUND;
        response->error_response->error_message = "There is no such file, symbol or extension";
    } else if (asks_extensions) {
        response->message_response_case = TELLS(ALL_EXTENSION_NUMBERS_RESPONSE);
        response->all_extension_numbers_response = NEW(arena, extension_number_response);
        response->all_extension_numbers_response->base_type_name =
            request->all_extension_numbers_of_type;
    } else {
        response->message_response_case = TELLS(FILE_DESCRIPTOR_RESPONSE);
        response->file_descriptor_response = found;
    }
}

static void reflect(td_rpc *rpc, const void *message) {
    /* Each costs a thousand times its own size, and needs no key. */
    enum { MAX_QUESTIONS = 256 };
    if (rpc->message_count > MAX_QUESTIONS) {
        td_rpc_finish(rpc, TD_GRPC_RESOURCE_EXHAUSTED,
                      TD_STR("One call of reflection takes 256 questions. Make another"));
        return;
    }
    const td_budget *budget = &rpc->port->api->budget;
    if (budget->used_bytes > budget->max_bytes / 2) {
        td_rpc_finish(rpc, TD_GRPC_UNAVAILABLE,
                      TD_STR("Reflection is off while half of max_buffered_size is in use. Try "
                             "again, or give the client the .proto files"));
        return;
    }
    const reflection_request *request = message;
    td_arena arena = {0};
    reflection_response *response = NEW(&arena, server_reflection_response);
    response->valid_host = request->host;
    response->original_request = (reflection_request *)request;
    if (request->message_request_case == ASKS(LIST_SERVICES)) {
        list_services(rpc, &arena, response);
    } else {
        look_up(request, &arena, response);
    }
    td_rpc_send(rpc, response);
    td_arena_fini(&arena);
}

static const td_rpc_method methods[] = {
    {"ServerReflectionInfo", TD_RPC_STREAMS_BOTH, .serve = reflect},
    {0},
};

const td_rpc_service td_rpc_reflection = {&grpc__reflection__v1__server_reflection__descriptor,
                                          methods};
const td_rpc_service td_rpc_reflection_v1alpha = {
    &grpc__reflection__v1alpha__server_reflection__descriptor, methods};
