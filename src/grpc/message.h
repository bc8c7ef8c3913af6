/* Protocol buffers in an arena. */
#pragma once

#include <jansson.h>
#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/error.h"

/* With its defaults. */
TD_ALLOCATES void *td_message_new(td_arena *arena, const ProtobufCMessageDescriptor *type);
/* NULL on failure. `taken_bytes` is what it took of the arena, which is limited to about ten times
 * the size of `bytes`: a long list of empty messages would take fifty. */
void *td_message_read(td_arena *arena, const ProtobufCMessageDescriptor *type, td_str bytes,
                      size_t *taken_bytes, td_error *err);
/* Takes each field from the member of its name, an enum by its value's name and a map from an
 * object. Members of another name or type are left out. The message borrows the document's strings.
 */
TD_ALLOCATES void *td_message_from_json(td_arena *arena, const ProtobufCMessageDescriptor *type,
                                        const json_t *doc);
/* A copy that a string field may hold: UTF-8, with a NUL after it. */
char *td_message_text(td_arena *arena, td_str text);

static inline td_str td_bytes_view(ProtobufCBinaryData bytes) {
    return (td_str){bytes.data ? (const char *)bytes.data : "", bytes.len};
}

static inline ProtobufCBinaryData td_bytes_field(td_str bytes) {
    return (ProtobufCBinaryData){bytes.len, (uint8_t *)bytes.ptr};
}
