#include "net/multipart.h"

/* From a header's value such as `form-data; name="a;b"`. */
static bool find_parameter(td_str header, const char *name, td_str *value) {
    td_str_cut(&header, ';');
    while (header.len) {
        td_str key = td_str_trim(td_str_cut(&header, '='));
        header = td_str_trim(header);
        if (td_str_starts_i(header, "\"")) {
            header = td_str_after(header, 1);
            *value = td_str_cut(&header, '"');
            td_str_cut(&header, ';');
        } else {
            *value = td_str_trim(td_str_cut(&header, ';'));
        }
        if (td_str_is_i(key, name)) return true;
    }
    return false;
}

/* Moves past the next delimiter, and gives what stood before it. */
static bool take_until_delimiter(td_multipart *m, td_str *before) {
    const char *at = memmem(m->rest.ptr, m->rest.len, m->delimiter, m->delimiter_bytes);
    *before = (td_str){m->rest.ptr, at ? (size_t)(at - m->rest.ptr) : 0};
    m->rest = at ? td_str_after(m->rest, before->len + m->delimiter_bytes) : TD_STR("");
    return at != NULL;
}

void td_multipart_init(td_multipart *m, td_str content_type, td_str body) {
    *m = (td_multipart){.delimiter = "\r\n--", .delimiter_bytes = 4, .rest = TD_STR("")};
    td_str boundary, preamble;
    if (!find_parameter(content_type, "boundary", &boundary) || boundary.len == 0 ||
        boundary.len > TD_MULTIPART_MAX_BOUNDARY)
        return;
    memcpy(m->delimiter + m->delimiter_bytes, boundary.ptr, boundary.len);
    m->delimiter_bytes += boundary.len;
    /* The first delimiter needs no line break before it. */
    size_t first_bytes = m->delimiter_bytes - 2;
    if (body.len >= first_bytes && memcmp(body.ptr, m->delimiter + 2, first_bytes) == 0) {
        m->rest = td_str_after(body, first_bytes);
    } else {
        m->rest = body;
        take_until_delimiter(m, &preamble);
    }
}

bool td_multipart_next(td_multipart *m, td_part *part) {
    *part = (td_part){0};
    m->complete = td_str_starts_i(m->rest, "--");
    if (m->complete || !take_until_delimiter(m, &part->content)) return false;
    td_str_cut(&part->content, '\n'); /* the end of the delimiter's own line */

    bool named = false;
    for (td_str line; (line = td_str_trim(td_str_cut(&part->content, '\n'))).len;) {
        td_str header = td_str_trim(td_str_cut(&line, ':')), file_name;
        if (td_str_is_i(header, "content-type")) part->content_type = td_str_trim(line);
        if (!td_str_is_i(header, "content-disposition")) continue;
        named = find_parameter(line, "name", &part->name);
        part->is_file = find_parameter(line, "filename", &file_name) ||
                        find_parameter(line, "filename*", &file_name);
    }
    return named;
}
