/* The C face of simdjson, and of the C++ library's number printing. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

#include "tensor/dtype.h"

enum {
    TD_JSON_PADDING = 64, /* bytes that must be readable after a text, whatever they hold */
    TD_JSON_MAX_DEPTH = 64,
    TD_JSON_NUMBER_BYTES = 32, /* room for any number that is printed */
};
#define TD_JSON_TOO_DEEP "it is nested past the limit of 64 levels"

typedef enum {
    TD_JSON_NULL,
    TD_JSON_BOOL,
    TD_JSON_NUMBER,
    TD_JSON_STRING,
    TD_JSON_ARRAY,
    TD_JSON_OBJECT,
} td_json_kind;

/* A view into its parser, valid until that parses again. A copy of an array or object is a cursor
 * of its own. */
typedef struct {
    td_json_kind kind;
    union {
        bool flag;
        td_number number;
        td_str string;
        uint64_t cursor[4];
    };
} td_json;

typedef struct td_json_parser td_json_parser;

td_json_parser *td_json_parser_new(void);
void td_json_parser_free(td_json_parser *parser);
/* Returns NULL, or what is wrong with the text. */
const char *td_json_parse(td_json_parser *parser, td_str text, td_json *root);

/* Each takes the first item off its container, and returns false if there is none. */
bool td_json_take_item(td_json *array, td_json *item);
bool td_json_take_field(td_json *object, td_str *key, td_json *value);
/* Takes up to `most` leading items that are numbers within the range of a float, and counts them.
 */
size_t td_json_take_floats(td_json *array, float *out, size_t most);
size_t td_json_length(const td_json *array);

/* The shortest text that reads back as the same value. Each returns the text's end. */
char *td_json_print_float(char *to, float value);
char *td_json_print_double(char *to, double value);
char *td_json_print_signed(char *to, int64_t value);
char *td_json_print_unsigned(char *to, uint64_t value);

#ifdef __cplusplus
}
#endif
