#include <cfloat>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <new>
#include <simdjson.h>

#include "tensor/json.h"

namespace dom = simdjson::dom;

static_assert(simdjson::SIMDJSON_PADDING <= TD_JSON_PADDING);

struct td_json_parser {
    dom::parser parser;
};

namespace {

/* Kept in a td_json as bytes, because C copies those. */
template <typename Container> struct cursor {
    typename Container::iterator at, end;

    static cursor of(const td_json *value) {
        cursor loaded;
        memcpy(static_cast<void *>(&loaded), value->cursor, sizeof loaded);
        return loaded;
    }

    void store(td_json *value) const {
        static_assert(sizeof(cursor) <= sizeof value->cursor);
        static_assert(std::is_trivially_copyable_v<cursor>);
        memcpy(value->cursor, this, sizeof(cursor));
    }
};

template <typename Container> void open(td_json *value, td_json_kind kind, Container container) {
    value->kind = kind;
    cursor<Container>{container.begin(), container.end()}.store(value);
}

void describe(dom::element element, td_json *value) {
    value->kind = TD_JSON_NUMBER;
    switch (element.type()) {
    case dom::element_type::DOUBLE:
        value->number.kind = td_number::TD_NUMBER_REAL;
        value->number.real = element.get_double().value_unsafe();
        break;
    case dom::element_type::INT64:
        value->number.kind = td_number::TD_NUMBER_SIGNED;
        value->number.i = element.get_int64().value_unsafe();
        break;
    case dom::element_type::UINT64:
        value->number.kind = td_number::TD_NUMBER_UNSIGNED;
        value->number.u = element.get_uint64().value_unsafe();
        break;
    case dom::element_type::STRING: {
        std::string_view text = element.get_string().value_unsafe();
        value->kind = TD_JSON_STRING;
        value->string = {text.data(), text.size()};
        break;
    }
    case dom::element_type::BOOL:
        value->kind = TD_JSON_BOOL;
        value->flag = element.get_bool().value_unsafe();
        break;
    case dom::element_type::ARRAY:
        open(value, TD_JSON_ARRAY, element.get_array().value_unsafe());
        break;
    case dom::element_type::OBJECT:
        open(value, TD_JSON_OBJECT, element.get_object().value_unsafe());
        break;
    default:
        value->kind = TD_JSON_NULL;
    }
}

template <typename Number> char *print(char *to, Number value) {
    return std::to_chars(to, to + TD_JSON_NUMBER_BYTES, value).ptr;
}

} // namespace

td_json_parser *td_json_parser_new(void) {
    auto *parser = new (std::nothrow) td_json_parser;
    if (!parser || parser->parser.allocate(4096, TD_JSON_MAX_DEPTH)) std::abort();
    return parser;
}

void td_json_parser_free(td_json_parser *parser) {
    delete parser;
}

const char *td_json_parse(td_json_parser *parser, td_str text, td_json *root) {
    dom::element element;
    simdjson::error_code error = parser->parser.parse(text.ptr, text.len, false).get(element);
    static_assert(TD_JSON_MAX_DEPTH == 64);
    if (error == simdjson::DEPTH_ERROR) return TD_JSON_TOO_DEEP;
    if (error) return simdjson::error_message(error);
    describe(element, root);
    return nullptr;
}

bool td_json_take_item(td_json *array, td_json *item) {
    auto items = cursor<dom::array>::of(array);
    if (items.at == items.end) return false;
    dom::element element = *items.at;
    ++items.at;
    items.store(array);
    describe(element, item);
    return true;
}

size_t td_json_take_floats(td_json *array, float *out, size_t most) {
    auto items = cursor<dom::array>::of(array);
    size_t count = 0;
    for (double real = 0; count < most && items.at != items.end; ++items.at) {
        if ((*items.at).get(real) || std::fabs(real) > FLT_MAX) break;
        out[count++] = static_cast<float>(real);
    }
    items.store(array);
    return count;
}

bool td_json_take_field(td_json *object, td_str *key, td_json *value) {
    auto fields = cursor<dom::object>::of(object);
    if (fields.at == fields.end) return false;
    dom::key_value_pair field = *fields.at;
    ++fields.at;
    fields.store(object);
    *key = {field.key.data(), field.key.size()};
    describe(field.value, value);
    return true;
}

/* simdjson's own count stops at 2^24 - 1. */
size_t td_json_length(const td_json *array) {
    size_t count = 0;
    for (auto items = cursor<dom::array>::of(array); items.at != items.end; ++items.at) count++;
    return count;
}

char *td_json_print_double(char *to, double value) {
    return print(to, value);
}

char *td_json_print_signed(char *to, int64_t value) {
    return print(to, value);
}

char *td_json_print_unsigned(char *to, uint64_t value) {
    return print(to, value);
}
