#include "trace/context.h"

static const char digits[16] = "0123456789abcdef";

static bool is_zero(const uint8_t *bytes, size_t count) {
    while (count && !bytes[count - 1]) count--;
    return count == 0;
}

bool td_trace_context_is_set(const td_trace_context *context) {
    return !is_zero(context->trace_id, sizeof context->trace_id) &&
           !is_zero(context->span_id, sizeof context->span_id);
}

/* The standard allows no capitals. */
static bool take_hex(td_str *rest, uint8_t *bytes, size_t count) {
    td_str field = td_str_cut(rest, '-');
    if (field.len != 2 * count) return false;
    for (size_t i = 0; i < count; i++) {
        const char *high = memchr(digits, field.ptr[2 * i], sizeof digits);
        const char *low = memchr(digits, field.ptr[2 * i + 1], sizeof digits);
        if (!high || !low) return false;
        bytes[i] = (uint8_t)((high - digits) << 4 | (low - digits));
    }
    return true;
}

bool td_traceparent_read(td_str value, td_trace_context *context) {
    td_str rest = value = td_str_trim(value);
    td_trace_context c = {0};
    uint8_t version = 0;
    bool ok = take_hex(&rest, &version, 1) && take_hex(&rest, c.trace_id, sizeof c.trace_id) &&
              take_hex(&rest, c.span_id, sizeof c.span_id) && take_hex(&rest, &c.flags, 1) &&
              version != 0xFF && td_trace_context_is_set(&c) &&
              (version > 0 || value.len == TD_TRACEPARENT_CHARS); /* later ones may add fields */
    c.flags &= TD_TRACE_SAMPLED | TD_TRACE_RANDOM;
    *context = ok ? c : (td_trace_context){0};
    return ok;
}

void td_trace_write_hex(const uint8_t *bytes, size_t count, char *out) {
    for (size_t i = 0; i < count; i++) {
        *out++ = digits[bytes[i] >> 4];
        *out++ = digits[bytes[i] & 0x0F];
    }
}

void td_traceparent_write(const td_trace_context *context, char out[TD_TRACEPARENT_CHARS]) {
    memset(out, '-', TD_TRACEPARENT_CHARS);
    out[0] = out[1] = '0';
    td_trace_write_hex(context->trace_id, sizeof context->trace_id, out + 3);
    td_trace_write_hex(context->span_id, sizeof context->span_id, out + 36);
    td_trace_write_hex(&context->flags, 1, out + 53);
}

static bool is_member(td_str member) {
    enum { MAX_PART_BYTES = 256 };
    td_str key = td_str_cut(&member, '=');
    for (size_t i = 0; i < key.len; i++) {
        char c = key.ptr[i];
        bool may_start = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9');
        if (!may_start && !(i && c && strchr("_-*/@", c))) return false;
    }
    for (size_t i = 0; i < member.len; i++)
        if (member.ptr[i] < ' ' || member.ptr[i] > '~' || member.ptr[i] == '=') return false;
    return key.len && key.len <= MAX_PART_BYTES && member.len && member.len <= MAX_PART_BYTES;
}

void td_tracestate_add(td_buf *state, td_str value) {
    size_t count = state->len > 0;
    for (size_t i = 0; i < state->len; i++) count += state->ptr[i] == ',';
    while (value.len && count < TD_MAX_TRACESTATE_MEMBERS) {
        td_str member = td_str_trim(td_str_cut(&value, ','));
        if (!is_member(member) || state->len + (count > 0) + member.len > TD_MAX_TRACESTATE_BYTES)
            continue;
        if (count++) td_buf_add_char(state, ',');
        td_buf_add_str(state, member);
    }
}

bool td_trace_is_sampled(td_trace_sampler sampler, const td_trace_context *parent,
                         const uint8_t trace_id[16]) {
    if (sampler.follows_parent && td_trace_context_is_set(parent))
        return parent->flags & TD_TRACE_SAMPLED;
    /* Only an id's last seven bytes are meant to be random. */
    uint64_t chance = 0;
    for (size_t i = 9; i < 16; i++) chance = chance << 8 | trace_id[i];
    return chance >= (uint64_t)((1 - sampler.ratio) * 0x1p56);
}
