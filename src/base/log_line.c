#include "base/log_line.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "base/terminal.h"

static const char *const level_names[] = {"DEBUG", "INFO", "WARN", "ERROR"};
static const char *const logger_names[TD_LOGGER_COUNT] = {
    "org.pytorch.serve.ModelServer", "MODEL_LOG", "ACCESS_LOG", "TS_METRICS", "MODEL_METRICS"};

/* Copies the printable ASCII at the start of `text`, up to a byte that JSON escapes. */
static td_str add_ordinary(td_buf *out, td_str text) {
    size_t len = 0;
    for (; len < text.len; len++) {
        unsigned char c = (unsigned char)text.ptr[len];
        if (c < ' ' || c > '~' || c == '"' || c == '\\') break;
    }
    td_buf_add(out, text.ptr, len);
    return td_str_after(text, len);
}

static bool is_c1_control(td_str character) {
    return character.len == 2 && (unsigned char)character.ptr[0] == 0xC2 &&
           (unsigned char)character.ptr[1] < 0xA0;
}

/* Some readers end a line at these. */
static bool is_line_separator(td_str character) {
    return td_str_is(character, "\u2028") || td_str_is(character, "\u2029");
}

static td_str without_last_newlines(td_str text) {
    while (text.len && text.ptr[text.len - 1] == '\n') text.len--;
    return text;
}

void td_log_add_text(td_buf *out, td_str text) {
    for (text = without_last_newlines(text); (text = add_ordinary(out, text)).len;) {
        unsigned char c = (unsigned char)text.ptr[0];
        td_str character = {text.ptr, td_str_utf8_char(text)};
        if (c == '\n') {
            td_buf_add_str(out, TD_STR("\n    "));
        } else if (!character.len || is_c1_control(character) || is_line_separator(character) ||
                   c == 0x7F || (c < ' ' && c != '\t')) {
            td_buf_printf(out, "\\x%02X", c);
            character.len = 1;
        } else {
            td_buf_add_str(out, character);
        }
        text = td_str_after(text, character.len);
    }
}

void td_log_add_json(td_buf *out, td_str text) {
    td_buf_add_char(out, '"');
    while ((text = add_ordinary(out, text)).len) {
        unsigned char c = (unsigned char)text.ptr[0];
        td_str character = {text.ptr, td_str_utf8_char(text)};
        if (c == '"' || c == '\\' || c == '\n') {
            td_buf_add(out, (char[]){'\\', (char)(c == '\n' ? 'n' : c)}, 2);
        } else if (!character.len) {
            td_buf_add_str(out, TD_STR("\\ufffd"));
        } else if (character.len == 1 || is_c1_control(character)) {
            td_buf_printf(out, "\\u%04x", (unsigned char)character.ptr[character.len - 1]);
        } else if (is_line_separator(character)) {
            td_buf_printf(out, "\\u202%d", character.ptr[2] & 0x0F);
        } else {
            td_buf_add_str(out, character);
        }
        text = td_str_after(text, TD_MAX(character.len, 1U));
    }
    td_buf_add_char(out, '"');
}

void td_log_add_member(td_buf *out, const char *name, td_str text) {
    td_buf_add_str(out, TD_STR(",\""));
    td_buf_add_str(out, td_str_of(name));
    td_buf_add_str(out, TD_STR("\":"));
    td_log_add_json(out, text);
}

static void add_digits(td_buf *out, uint64_t number, size_t least) {
    char digits[20];
    size_t at = sizeof digits;
    for (; number || sizeof digits - at < least; number /= 10)
        digits[--at] = (char)('0' + number % 10);
    td_buf_add(out, digits + at, sizeof digits - at);
}

void td_log_add_count(td_buf *out, uint64_t number) {
    add_digits(out, number, 1);
}

/* With the fewest digits that read back as the same number. */
static void add_any_real(td_buf *out, double number) {
    bool positional = fabs(number) >= 1e-3 && fabs(number) < 1e7;
    char text[40];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, positional ? "%#.*g" : "%.*e", digits - !positional, number);
        if (strtod(text, NULL) == number) break;
    }
    td_str exponent = td_str_of(text), digits = td_str_cut(&exponent, 'e');
    while (digits.ptr[digits.len - 1] == '0' && digits.ptr[digits.len - 2] != '.') digits.len--;
    td_buf_add_str(out, digits);
    if (exponent.len) td_buf_printf(out, "E%ld", strtol(exponent.ptr, NULL, 10));
}

void td_log_add_real(td_buf *out, double number) {
    uint64_t thousandths = number >= 0 && number < 1e7 ? (uint64_t)(number * 1000 + 0.5) : 0;
    if ((double)thousandths / 1000 == number) {
        add_digits(out, thousandths / 1000, 1);
        td_buf_add_char(out, '.');
        add_digits(out, thousandths % 1000, 3);
        for (int i = 0; i < 2 && out->ptr[out->len - 1] == '0'; i++) out->len--;
    } else if (isfinite(number)) {
        add_any_real(out, number);
    } else {
        td_buf_printf(out, "%s", isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity");
    }
}

/* TorchServe's is local, and names no zone. */
static void add_time(td_buf *out, uint64_t wall_us, bool local) {
    static struct {
        time_t second;
        char text[32];
    } last[2];
    time_t second = (time_t)(wall_us / TD_SECOND);
    if (second != last[local].second) {
        struct tm parts;
        strftime(last[local].text, sizeof last[local].text, local ? "%FT%T," : "%FT%T.",
                 local ? localtime_r(&second, &parts) : gmtime_r(&second, &parts));
        last[local].second = second;
    }
    td_buf_add_str(out, td_str_of(last[local].text));
    add_digits(out, wall_us / TD_MS % 1000, 3);
    if (!local) td_buf_add_char(out, 'Z');
}

static void add_padded_level(td_buf *out, td_level level) {
    td_str name = td_str_of(level_names[level]);
    td_buf_add_str(out, name);
    if (name.len < 5) td_buf_add_char(out, ' ');
}

static void add_style(td_buf *out, bool color, td_style style) {
    if (color) td_buf_add_str(out, td_str_of(td_style_code(true, style)));
}

static void add_plain(td_buf *out, const td_log_entry *e, uint64_t wall_us, bool color) {
    static const td_style styles[] = {TD_DIM, TD_GREEN, TD_YELLOW, TD_RED};
    add_style(out, color, TD_DIM);
    add_time(out, wall_us, false);
    add_style(out, color, TD_PLAIN);
    td_buf_add_char(out, ' ');
    add_style(out, color, styles[e->level]);
    add_padded_level(out, e->level);
    add_style(out, color, TD_PLAIN);
    td_buf_add_char(out, ' ');
    td_log_add_text(out, e->source);
    if (e->source.len) td_buf_add_str(out, TD_STR(": "));
    td_log_add_text(out, e->text);
}

static void add_torchserve(td_buf *out, const td_log_entry *e, uint64_t wall_us, bool brief) {
    add_time(out, wall_us, true);
    if (!brief) {
        td_buf_add_str(out, TD_STR(" ["));
        add_padded_level(out, e->level);
        td_buf_add_str(out, TD_STR("] "));
        td_log_add_text(out, e->source.len ? e->source : TD_STR("main"));
        if (e->source.len) td_buf_add_str(out, td_str_of(e->from_stderr ? "-stderr" : "-stdout"));
        td_buf_add_char(out, ' ');
        td_buf_add_str(out, td_str_of(logger_names[e->logger]));
    }
    td_buf_add_str(out, TD_STR(" - "));
    td_log_add_text(out, e->text);
}

static void add_object(td_buf *out, const td_log_entry *e, uint64_t wall_us) {
    td_buf_add_str(out, TD_STR("{\"time\":\""));
    add_time(out, wall_us, false);
    td_buf_add_char(out, '"');
    td_log_add_member(out, "level", td_str_of(level_names[e->level]));
    td_log_add_member(
        out, "logger",
        td_str_of(e->logger == TD_LOGGER_SERVER ? "SERVER" : logger_names[e->logger]));
    if (e->source.len) {
        td_log_add_member(out, "source", e->source);
        td_log_add_member(out, "stream", td_str_of(e->from_stderr ? "stderr" : "stdout"));
    }
    td_log_add_member(out, "message", without_last_newlines(e->text));
    td_buf_add_str(out, e->members);
    td_buf_add_char(out, '}');
}

void td_log_add_line(td_buf *out, td_log_format format, const td_log_entry *entry, uint64_t wall_us,
                     bool brief) {
    if (format == TD_LOG_JSON) {
        add_object(out, entry, wall_us);
    } else if (format == TD_LOG_TORCHSERVE) {
        add_torchserve(out, entry, wall_us, brief);
    } else {
        add_plain(out, entry, wall_us, false);
    }
    td_buf_add_char(out, '\n');
}

void td_log_add_colored_line(td_buf *out, const td_log_entry *entry, uint64_t wall_us) {
    add_plain(out, entry, wall_us, true);
    td_buf_add_char(out, '\n');
}
