/* YAML 1.1's rules for the type of a plain scalar; libyaml leaves them to its caller. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/text.h"
#include "config/yaml.h"

static bool made_of(const char *text, const char *chars) {
    return *text && text[strspn(text, chars)] == '\0';
}

/* 1:30 is 90. */
static bool parse_base_60(const char *digits, int64_t *value) {
    td_str rest = td_str_of(digits);
    if (digits[0] == '0' || rest.ptr[rest.len - 1] == ':' ||
        !td_str_to_int(td_str_cut(&rest, ':'), value))
        return false;
    while (rest.len) {
        td_str part = td_str_cut(&rest, ':');
        int64_t sixtieths = 0;
        if (part.len > 2 || !td_str_to_int(part, &sixtieths) || sixtieths > 59 ||
            __builtin_mul_overflow(*value, 60, value) ||
            __builtin_add_overflow(*value, sixtieths, value))
            return false;
    }
    return true;
}

static bool parse_integer(const char *digits, int64_t *value) {
    static const struct {
        const char *prefix, *chars;
        int base;
    } forms[] = {
        {"0x", "0123456789abcdefABCDEF", 16},
        {"0b", "01", 2},
        {"0", "01234567", 8},
    };
    errno = 0;
    for (size_t i = 0; i < TD_COUNT(forms); i++) {
        size_t len = strlen(forms[i].prefix);
        if (strncmp(digits, forms[i].prefix, len) != 0 || !digits[len]) continue;
        *value = strtoll(digits + len, NULL, forms[i].base);
        return made_of(digits + len, forms[i].chars) && errno == 0;
    }
    if (made_of(digits, "0123456789")) return td_str_to_int(td_str_of(digits), value);
    return made_of(digits, "0123456789:") && parse_base_60(digits, value);
}

/* A real needs a point, and its exponent a sign: 1e3 is text. */
static bool parse_real(const char *digits, double *value) {
    const char *exponent = strpbrk(digits, "eE");
    if (!made_of(digits, "0123456789.eE+-") || !strchr(digits, '.') ||
        (exponent && exponent[1] != '+' && exponent[1] != '-'))
        return false;
    char *end = NULL;
    *value = strtod(digits, &end);
    return *end == '\0' && isfinite(*value);
}

static json_t *read_number(td_str text) {
    int sign = text.ptr[0] == '-' ? -1 : 1;
    if (sign < 0 || text.ptr[0] == '+') text = (td_str){text.ptr + 1, text.len - 1};
    if (td_text_is_among(text, ".inf .Inf .INF"))
        return json_string(sign < 0 ? TD_YAML_MARK "-Infinity" : TD_YAML_MARK "Infinity");
    if (text.len == 0 || !strchr(".0123456789", text.ptr[0])) return NULL;

    td_buf digits = {0};
    for (size_t i = 0; i < text.len; i++)
        if (text.ptr[i] != '_') td_buf_add_char(&digits, text.ptr[i]);
    int64_t integer = 0;
    double real = 0;
    json_t *number = NULL;
    if (parse_integer(td_buf_cstr(&digits), &integer)) {
        number = json_integer(sign * integer);
    } else if (parse_real(td_buf_cstr(&digits), &real)) {
        number = json_real(sign * real);
    }
    td_buf_fini(&digits);
    return number;
}

json_t *td_yaml_plain_scalar(td_str text) {
    if (text.len == 0 || td_text_is_among(text, "~ null Null NULL")) return json_null();
    if (td_text_is_among(text, "true True TRUE yes Yes YES on On ON")) return json_true();
    if (td_text_is_among(text, "false False FALSE no No NO off Off OFF")) return json_false();
    if (td_text_is_among(text, ".nan .NaN .NAN")) return json_string(TD_YAML_MARK "NaN");
    json_t *number = read_number(text);
    return number ? number : td_json_str(text);
}
