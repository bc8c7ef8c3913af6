#include "saved/pickle.h"

enum { MAX_DEPTH = 64, MAX_MEMOS = 64 };

/* Named as in Python's pickletools. */
enum {
    MARK = '(',
    EMPTY_TUPLE = ')',
    STOP = '.',
    BININT = 'J',
    BININT1 = 'K',
    BININT2 = 'M',
    NONE = 'N',
    BINPERSID = 'Q',
    REDUCE = 'R',
    BINUNICODE = 'X',
    GLOBAL = 'c',
    BINGET = 'h',
    BINPUT = 'q',
    TUPLE = 't',
    PROTO = 0x80,
    TUPLE1 = 0x85,
    TUPLE2,
    TUPLE3,
    NEWTRUE,
    NEWFALSE,
    LONG1,
    SHORT_BINUNICODE = 0x8C,
    STACK_GLOBAL = 0x93,
    MEMOIZE,
    FRAME,
};

typedef struct {
    td_str rest;
    td_arena *arena;
    td_pickle stack[MAX_DEPTH], memos[MAX_MEMOS]; /* a memo not yet made is a mark */
    size_t depth, memo_count;
} machine;

static bool take(machine *m, uint64_t bytes, td_str *taken) {
    if (bytes > m->rest.len) return false;
    *taken = (td_str){m->rest.ptr, bytes};
    m->rest = (td_str){m->rest.ptr + bytes, m->rest.len - bytes};
    return true;
}

static bool take_number(machine *m, uint64_t bytes, uint64_t *number) {
    td_str taken;
    *number = 0;
    if (bytes > sizeof *number || !take(m, bytes, &taken)) return false;
    memcpy(number, taken.ptr, bytes);
    return true;
}

static bool push(machine *m, td_pickle node) {
    if (m->depth == MAX_DEPTH) return false;
    m->stack[m->depth++] = node;
    return true;
}

static bool push_int(machine *m, uint64_t bytes, bool is_signed) {
    uint64_t bits;
    if (!take_number(m, bytes, &bits)) return false;
    if (is_signed && bytes > 0 && bytes < sizeof bits && bits >> (bytes * 8 - 1))
        bits |= UINT64_MAX << bytes * 8;
    return push(m, (td_pickle){.kind = TD_PICKLE_INT, .number = (int64_t)bits});
}

static bool push_text(machine *m, uint64_t length_bytes) {
    td_pickle node = {.kind = TD_PICKLE_TEXT};
    uint64_t length;
    return take_number(m, length_bytes, &length) && take(m, length, &node.text) && push(m, node);
}

static bool push_name(machine *m, td_str module, td_str name) {
    return push(m, (td_pickle){.kind = TD_PICKLE_NAME, .module = module, .text = name});
}

/* Replaces the top `count` nodes with one that has them as its items. */
static bool fold(machine *m, td_pickle_kind kind, size_t count) {
    if (count > m->depth) return false;
    m->depth -= count;
    td_pickle *items = td_arena_alloc(m->arena, count * sizeof *items);
    memcpy(items, &m->stack[m->depth], count * sizeof *items);
    return push(m, (td_pickle){.kind = kind, .count = count, .items = items});
}

static bool fold_to_mark(machine *m) {
    size_t start = m->depth;
    while (start > 0 && m->stack[start - 1].kind != TD_PICKLE_MARK) start--;
    if (start == 0 || !fold(m, TD_PICKLE_TUPLE, m->depth - start)) return false;
    m->stack[start - 1] = m->stack[--m->depth];
    return true;
}

static bool remember(machine *m, uint64_t place) {
    if (place >= MAX_MEMOS || m->depth == 0) return false;
    m->memos[place] = m->stack[m->depth - 1];
    m->memo_count++;
    return true;
}

static bool step(machine *m, uint64_t code) {
    uint64_t operand;
    td_str module;
    switch (code) {
    case PROTO:
        return take_number(m, 1, &operand);
    case FRAME:
        return take_number(m, 8, &operand);
    case MARK:
        return push(m, (td_pickle){.kind = TD_PICKLE_MARK});
    case NONE:
        return push(m, (td_pickle){.kind = TD_PICKLE_NONE});
    case NEWTRUE:
    case NEWFALSE:
        return push(m, (td_pickle){.kind = TD_PICKLE_INT, .number = code == NEWTRUE});
    case BININT1:
        return push_int(m, 1, false);
    case BININT2:
        return push_int(m, 2, false);
    case BININT:
        return push_int(m, 4, true);
    case LONG1:
        return take_number(m, 1, &operand) && push_int(m, operand, true);
    case BINUNICODE:
        return push_text(m, 4);
    case SHORT_BINUNICODE:
        return push_text(m, 1);
    case GLOBAL:
        module = td_str_cut(&m->rest, '\n');
        return push_name(m, module, td_str_cut(&m->rest, '\n'));
    case STACK_GLOBAL:
        if (m->depth < 2) return false;
        m->depth -= 2;
        return push_name(m, m->stack[m->depth].text, m->stack[m->depth + 1].text);
    case EMPTY_TUPLE:
        return fold(m, TD_PICKLE_TUPLE, 0);
    case TUPLE1:
    case TUPLE2:
    case TUPLE3:
        return fold(m, TD_PICKLE_TUPLE, code - TUPLE1 + 1);
    case TUPLE:
        return fold_to_mark(m);
    case REDUCE:
        return fold(m, TD_PICKLE_CALL, 2);
    case BINPERSID:
        return fold(m, TD_PICKLE_PERSISTENT, 1);
    case BINPUT:
        return take_number(m, 1, &operand) && remember(m, operand);
    case MEMOIZE:
        return remember(m, m->memo_count);
    case BINGET:
        return take_number(m, 1, &operand) && operand < MAX_MEMOS &&
               m->memos[operand].kind != TD_PICKLE_MARK && push(m, m->memos[operand]);
    default:
        return false;
    }
}

bool td_pickle_read(td_str bytes, td_arena *arena, td_pickle *root) {
    machine m = {.rest = bytes, .arena = arena};
    uint64_t code = 0;
    if (bytes.len > TD_PICKLE_MAX_BYTES) return false;
    while (take_number(&m, 1, &code) && code != STOP)
        if (!step(&m, code)) return false;
    *root = m.stack[0];
    return code == STOP && m.depth == 1;
}
