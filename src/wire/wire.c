#include "wire/wire.h"

#include <assert.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as they lie");

typedef struct {
    uint32_t payload_bytes, type;
    uint64_t batch_id;
} frame_head;

static_assert(sizeof(frame_head) == TD_FRAME_HEAD_BYTES, "the head has no padding");

/* In a value's length, which is under 2 GiB, or a result's outcome. */
#define SHELVED (UINT32_C(1) << 31)

size_t td_frame_begin(td_buf *out, td_frame_type type, uint64_t batch_id) {
    size_t mark = out->len;
    td_buf_add(out, &(frame_head){0, type, batch_id}, sizeof(frame_head));
    return mark;
}

void td_frame_end(td_buf *out, size_t mark) {
    size_t bytes = out->len - mark - sizeof(frame_head);
    assert(bytes <= UINT32_MAX);
    memcpy(out->ptr + mark, &(uint32_t){(uint32_t)bytes}, sizeof(uint32_t));
}

void td_wire_put_u32(td_buf *out, uint32_t value) {
    td_buf_add(out, &value, sizeof value);
}

void td_wire_put_pair(td_buf *block, td_str name, td_str value) {
    td_buf_add_str(block, name);
    td_buf_add_char(block, '\0');
    td_buf_add_str(block, value);
    td_buf_add_char(block, '\0');
}

void td_wire_put_request(td_buf *out, const td_wire_request *r) {
    uint32_t head[] = {r->kind, (uint32_t)r->id.len, (uint32_t)r->headers.len, r->input_count};
    td_buf_add(out, head, sizeof head);
    td_buf_add_str(out, r->id);
    td_buf_add_str(out, r->headers);
}

/* Three lengths, then the three fields. */
static void put_three(td_buf *out, td_str a, td_str b, td_str c) {
    uint32_t head[] = {(uint32_t)a.len, (uint32_t)b.len, (uint32_t)c.len};
    td_buf_add(out, head, sizeof head);
    td_buf_add_str(out, a);
    td_buf_add_str(out, b);
    td_buf_add_str(out, c);
}

void td_wire_put_input(td_buf *out, const td_input *input) {
    put_three(out, input->name, input->content_type, input->value);
}

void td_wire_put_shelved_input(td_buf *out, const td_input *input, uint32_t offset) {
    uint32_t head[] = {(uint32_t)input->name.len, (uint32_t)input->content_type.len,
                       (uint32_t)input->value.len | SHELVED};
    td_buf_add(out, head, sizeof head);
    td_buf_add_str(out, input->name);
    td_buf_add_str(out, input->content_type);
    td_wire_put_u32(out, offset);
}

void td_wire_put_result(td_buf *out, const td_wire_result *r) {
    uint32_t head[] = {r->index, r->outcome, r->status, (uint32_t)r->headers.len,
                       (uint32_t)r->body.len};
    td_buf_add(out, head, sizeof head);
    td_buf_add_str(out, r->headers);
    td_buf_add_str(out, r->body);
}

void td_wire_put_metric(td_buf *out, const td_wire_metric *m) {
    td_buf_add(out, &m->value, sizeof m->value);
    td_wire_put_u32(out, m->type);
    put_three(out, m->name, m->unit, m->labels);
    td_buf_add_str(out, m->request_ids);
}

static bool take_three(td_str *in, td_str *a, td_str *b, td_str *c) {
    uint32_t head[3];
    return td_str_take_copy(in, head, sizeof head) && td_str_take(in, head[0], a) &&
           td_str_take(in, head[1], b) && td_str_take(in, head[2], c);
}

size_t td_frame_bytes(td_str in) {
    frame_head head;
    return sizeof head + (td_str_take_copy(&in, &head, sizeof head) ? head.payload_bytes : 0);
}

bool td_frame_take(td_str *in, td_frame *frame) {
    td_str rest = *in;
    frame_head head;
    if (!td_str_take_copy(&rest, &head, sizeof head)) return false;
    if (!td_str_take(&rest, head.payload_bytes, &frame->payload)) return false;
    frame->type = head.type;
    frame->batch_id = head.batch_id;
    *in = rest;
    return true;
}

bool td_wire_take_u32(td_str *in, uint32_t *value) {
    return td_str_take_copy(in, value, sizeof *value);
}

bool td_wire_take_pair(td_str *block, td_pair *pair) {
    return td_str_take_terminated(block, &pair->name) &&
           td_str_take_terminated(block, &pair->value);
}

bool td_wire_take_request(td_str *in, td_wire_request *r) {
    uint32_t head[4];
    if (!td_str_take_copy(in, head, sizeof head)) return false;
    r->kind = head[0];
    r->input_count = head[3];
    return td_str_take(in, head[1], &r->id) && td_str_take(in, head[2], &r->headers);
}

bool td_wire_take_input(td_str *in, td_str shelf, td_input *input) {
    uint32_t head[3], offset = 0;
    td_str before;
    if (!td_str_take_copy(in, head, sizeof head) || !td_str_take(in, head[0], &input->name) ||
        !td_str_take(in, head[1], &input->content_type))
        return false;
    if (!(head[2] & SHELVED)) return td_str_take(in, head[2], &input->value);
    return td_wire_take_u32(in, &offset) && td_str_take(&shelf, offset, &before) &&
           td_str_take(&shelf, head[2] & ~SHELVED, &input->value);
}

bool td_wire_take_result(td_str *in, td_wire_result *r) {
    uint32_t head[5];
    if (!td_str_take_copy(in, head, sizeof head)) return false;
    r->index = head[0];
    r->outcome = head[1];
    r->status = head[2];
    return td_str_take(in, head[3], &r->headers) && td_str_take(in, head[4], &r->body);
}

bool td_wire_unshelve_result(td_wire_result *r, td_str shelf) {
    if (!(r->outcome & SHELVED)) return true;
    r->outcome &= ~SHELVED;
    uint32_t place[2];
    td_str before;
    return td_str_take_copy(&r->body, place, sizeof place) &&
           td_str_take(&shelf, place[0], &before) && td_str_take(&shelf, place[1], &r->body);
}

bool td_wire_take_metric(td_str *in, td_wire_metric *m) {
    return td_str_take_copy(in, &m->value, sizeof m->value) && td_wire_take_u32(in, &m->type) &&
           take_three(in, &m->name, &m->unit, &m->labels) &&
           td_str_take(in, in->len, &m->request_ids);
}
