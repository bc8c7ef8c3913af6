#include "grpc/message.h"

#include "base/buf.h"

/* One byte of a packed list becomes eight. */
enum { MOST_GROWTH = 10, SPARE_BYTES = 1 << 20, BYTES_PER_ALLOCATION = 16 };

typedef struct {
    td_arena *arena;
    size_t taken_bytes, max_bytes;
} allowance;

static void *allocate(void *data, size_t bytes) {
    allowance *a = data;
    a->taken_bytes += bytes + BYTES_PER_ALLOCATION;
    return a->taken_bytes > a->max_bytes ? NULL : td_arena_alloc(a->arena, bytes);
}

static void leave_to_arena(void *data, void *memory) {
    (void)data, (void)memory;
}

void *td_message_new(td_arena *arena, const ProtobufCMessageDescriptor *type) {
    void *message = td_arena_alloc(arena, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

void *td_message_read(td_arena *arena, const ProtobufCMessageDescriptor *type, td_str bytes,
                      size_t *taken_bytes, td_error *err) {
    allowance a = {arena, 0, bytes.len * MOST_GROWTH + SPARE_BYTES};
    void *message =
        protobuf_c_message_unpack(type, &(ProtobufCAllocator){allocate, leave_to_arena, &a},
                                  bytes.len, (const uint8_t *)bytes.ptr);
    *taken_bytes = a.taken_bytes;
    if (!message && a.taken_bytes > a.max_bytes) {
        td_fail(err, TD_TOO_LARGE,
                "The message has so many small fields that reading it takes over %d times its "
                "size. Send tensors as raw contents",
                MOST_GROWTH);
    } else if (!message) {
        td_fail(err, TD_INVALID, "The message is no %s. Check the client's .proto file",
                type->name);
    }
    return message;
}

char *td_message_text(td_arena *arena, td_str text) {
    td_buf clean = {0};
    td_buf_add_utf8(&clean, text);
    td_str copy = td_arena_copy(arena, td_buf_str(&clean));
    td_buf_fini(&clean);
    return (char *)copy.ptr;
}

/* Those that our messages have; 0 for any other. */
static size_t value_bytes(ProtobufCType type) {
    switch (type) {
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_UINT32:
    case PROTOBUF_C_TYPE_ENUM:
    case PROTOBUF_C_TYPE_BOOL:
        return sizeof(int32_t);
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_DOUBLE:
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(int64_t);
    default:
        return 0;
    }
}

_Static_assert(sizeof(void *) == sizeof(int64_t), "value_bytes takes the two for equal");

static bool convert(td_arena *arena, const ProtobufCFieldDescriptor *field, const json_t *value,
                    void *to) {
    const char *text = json_string_value(value);
    if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        if (!json_is_object(value)) return false;
        *(void **)to = td_message_from_json(arena, field->descriptor, value);
    } else if (field->type == PROTOBUF_C_TYPE_STRING) {
        if (!text) return false;
        *(const char **)to = text;
    } else if (field->type == PROTOBUF_C_TYPE_ENUM) {
        const ProtobufCEnumValue *named =
            text ? protobuf_c_enum_descriptor_get_value_by_name(field->descriptor, text) : NULL;
        if (!named) return false;
        *(int32_t *)to = named->value;
    } else if (field->type == PROTOBUF_C_TYPE_BOOL) {
        *(protobuf_c_boolean *)to = json_is_true(value);
    } else if (field->type == PROTOBUF_C_TYPE_DOUBLE) {
        *(double *)to = json_number_value(value);
    } else if (!json_is_integer(value) || !value_bytes(field->type)) {
        return false;
    } else if (value_bytes(field->type) == sizeof(int32_t)) {
        *(int32_t *)to = (int32_t)json_integer_value(value);
    } else {
        *(int64_t *)to = json_integer_value(value);
    }
    return true;
}

/* A map is a list of messages with a key and a value. */
static size_t convert_map(td_arena *arena, const ProtobufCMessageDescriptor *type,
                          const json_t *map, char **entries) {
    size_t count = 0;
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)map, key, value) {
        char *entry = entries[count] = td_message_new(arena, type);
        *(const char **)(void *)(entry + type->fields[0].offset) = key;
        count += convert(arena, &type->fields[1], value, entry + type->fields[1].offset);
    }
    return count;
}

static bool is_map(const ProtobufCFieldDescriptor *field) {
    const ProtobufCMessageDescriptor *type = field->descriptor;
    return field->type == PROTOBUF_C_TYPE_MESSAGE && type->n_fields == 2 &&
           strcmp(type->fields[0].name, "key") == 0;
}

void *td_message_from_json(td_arena *arena, const ProtobufCMessageDescriptor *type,
                           const json_t *doc) {
    char *message = td_message_new(arena, type);
    for (const ProtobufCFieldDescriptor *f = type->fields; f < type->fields + type->n_fields; f++) {
        const json_t *value = json_object_get(doc, f->name);
        void *place = message + f->offset, *quantifier = message + f->quantifier_offset;
        size_t bytes = value_bytes(f->type);
        if (!value) continue;
        if (f->label != PROTOBUF_C_LABEL_REPEATED) {
            if (convert(arena, f, value, place) && f->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
                *(uint32_t *)quantifier = f->id;
        } else if (is_map(f)) {
            *(void **)place = td_arena_alloc(arena, json_object_size(value) * bytes);
            *(size_t *)quantifier = convert_map(arena, f->descriptor, value, *(void **)place);
        } else {
            size_t *count = quantifier;
            char *items = *(char **)place = td_arena_alloc(arena, json_array_size(value) * bytes);
            for (size_t i = 0; i < json_array_size(value); i++)
                *count += convert(arena, f, json_array_get(value, i), items + *count * bytes);
        }
    }
    return message;
}
