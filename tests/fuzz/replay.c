/* Runs a target on its corpus: a text file with one percent-encoded input on each line. */
#include <limits.h>
#include <stdio.h>

#include "base/fs.h"
#include "fuzz.h"

/* In memory of just its size. */
static td_str decode(td_str line) {
    char *bytes = td_malloc(line.len);
    size_t len = 0;
    while (line.len) {
        unsigned long byte = fuzz_byte(&line);
        if (byte == '%') {
            char digits[] = {(char)fuzz_byte(&line), (char)fuzz_byte(&line), '\0'};
            byte = strtoul(digits, NULL, 16);
        }
        bytes[len++] = (char)byte;
    }
    return (td_str){td_realloc(bytes, len), len};
}

int main(int argc, char **argv) {
    td_buf corpus = {0};
    td_error err;
    CHECK(argc == 2 && td_read_file(argv[1], TD_MAX_TEXT_FILE_BYTES, &corpus, &err));
    size_t taken[UCHAR_MAX + 1] = {0}, number = 0;
    for (td_str rest = td_buf_str(&corpus); rest.len;) {
        td_str line = td_str_cut(&rest, '\n');
        fprintf(stderr, "%zu ", ++number); /* the last one before a report is its cause */
        if (!line.len || line.ptr[0] == '#') continue;
        td_str input = decode(line);
        taken[(unsigned char)line.ptr[0]] += fuzz_run(input);
        free((char *)input.ptr);
    }
    td_buf_fini(&corpus);
    /* If a format changes and all inputs stop at its first check, they test nothing. */
    bool all_reached = true;
    for (const fuzz_parser *parser = fuzz_parsers; parser->run; parser++) {
        size_t count = taken[(unsigned char)parser->letter];
        fprintf(stderr, "\nparser %c took %zu inputs", parser->letter, count);
        all_reached &= count > 0;
    }
    fputc('\n', stderr);
    return !all_reached;
}
