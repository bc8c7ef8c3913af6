/* From span records to OTLP's protobuf. */
#include <otlp.pb-c.h>

#include "base/arena.h"
#include "otlp/otlp.h"
#include "trace/span.h"

/* The protocol's numbers. */
enum { KIND_INTERNAL = 1, KIND_SERVER = 2, STATUS_ERROR = 2 };
enum { KNOWS_IF_PARENT_IS_REMOTE = 0x100, PARENT_IS_REMOTE = 0x200 };

typedef struct {
    Otlp__Span message;
    td_span_head head; /* the ids that it points to */
    Otlp__Status status;
    Otlp__Link link, *links;
} span_storage;

#define BYTES(array) ((ProtobufCBinaryData){sizeof(array), array})

/* `text` is NULL for a number. */
static Otlp__Attribute *attribute_new(td_arena *arena, const char *key, const char *text,
                                      int64_t number) {
    Otlp__Attribute *attribute = td_arena_alloc(arena, sizeof *attribute);
    Otlp__Value *value = td_arena_alloc(arena, sizeof *value);
    otlp__attribute__init(attribute);
    otlp__value__init(value);
    attribute->key = (char *)key;
    attribute->value = value;
    value->kind_case = text ? OTLP__VALUE__KIND_TEXT : OTLP__VALUE__KIND_NUMBER;
    if (text) {
        value->text = (char *)text;
    } else {
        value->number = number;
    }
    return attribute;
}

static void add_references(span_storage *s) {
    Otlp__Span *m = &s->message;
    m->flags = s->head.own.flags | KNOWS_IF_PARENT_IS_REMOTE;
    if (td_trace_context_is_set(&s->head.parent)) {
        m->parent_span_id = BYTES(s->head.parent.span_id);
        if (s->head.is_server) m->flags |= PARENT_IS_REMOTE;
    }
    if (!td_trace_context_is_set(&s->head.link)) return;
    s->link.trace_id = BYTES(s->head.link.trace_id);
    s->link.span_id = BYTES(s->head.link.span_id);
    s->links = &s->link;
    m->links = &s->links;
    m->n_links = 1;
}

static Otlp__Span *span_new(td_arena *arena, const td_span *span, uint64_t epoch_us) {
    span_storage *s = td_arena_alloc(arena, sizeof *s);
    *s = (span_storage){OTLP__SPAN__INIT, span->head, OTLP__STATUS__INIT, OTLP__LINK__INIT, NULL};
    Otlp__Span *m = &s->message;
    m->trace_id = BYTES(s->head.own.trace_id);
    m->span_id = BYTES(s->head.own.span_id);
    m->trace_state = (char *)span->state.ptr;
    m->name = (char *)span->name.ptr;
    m->kind = s->head.is_server ? KIND_SERVER : KIND_INTERNAL;
    m->start_ns = (epoch_us + s->head.start_us) * 1000;
    m->end_ns = (epoch_us + s->head.end_us) * 1000;
    add_references(s);
    s->status.code = STATUS_ERROR;
    s->status.message = (char *)span->cause.ptr;
    if (s->head.failed) m->status = &s->status;
    m->n_attributes = s->head.attribute_count;
    m->attributes = td_arena_alloc(arena, m->n_attributes * sizeof(Otlp__Attribute *));
    for (size_t i = 0; i < m->n_attributes; i++) {
        const td_attribute *a = &span->attributes[i];
        m->attributes[i] = attribute_new(arena, a->key.ptr, a->text.ptr, a->number);
    }
    return m;
}

static Otlp__Resource resource_of(td_arena *arena, json_t *attributes) {
    Otlp__Resource r = OTLP__RESOURCE__INIT;
    r.attributes = td_arena_alloc(arena, json_object_size(attributes) * sizeof(Otlp__Attribute *));
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(attributes, key, value) {
        r.attributes[r.n_attributes++] =
            attribute_new(arena, key, json_string_value(value), json_integer_value(value));
    }
    return r;
}

void td_otlp_encode(td_str records, json_t *resource, uint64_t epoch_us, td_buf *out) {
    td_arena arena = {0};
    Otlp__Scope scope = OTLP__SCOPE__INIT;
    scope.name = "torchd";
    scope.version = TORCHD_VERSION;
    Otlp__ScopeSpans spans = OTLP__SCOPE_SPANS__INIT;
    spans.scope = &scope;
    spans.spans = td_arena_alloc(&arena, records.len / sizeof(td_span_head) * sizeof(Otlp__Span *));
    for (td_span span; td_span_take(&records, &span);)
        spans.spans[spans.n_spans++] = span_new(&arena, &span, epoch_us);

    Otlp__Resource source = resource_of(&arena, resource);
    Otlp__ResourceSpans all = OTLP__RESOURCE_SPANS__INIT;
    all.resource = &source;
    all.scope_spans = &spans;
    Otlp__Export request = OTLP__EXPORT__INIT;
    request.resource_spans = &all;
    char *at = td_buf_reserve(out, otlp__export__get_packed_size(&request));
    out->len += otlp__export__pack(&request, (uint8_t *)at);
    td_arena_fini(&arena);
}
