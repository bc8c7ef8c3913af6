#include "remote/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/terminal.h"

static bool fail(const td_output *o, td_error *err) {
    return td_fail(err, errno == EPIPE ? TD_WITHDRAWN : TD_INTERNAL, "cannot write to %s: %s",
                   o->name, strerror(errno));
}

bool td_output_open(td_output *o, const char *path, td_error *err) {
    bool is_standard = !path || strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
    *o = (td_output){.fd = STDOUT_FILENO, .name = is_standard ? "standard output" : path};
    struct stat info;
    bool exists = !is_standard && stat(path, &info) == 0;
    if (!is_standard && (!exists || S_ISREG(info.st_mode))) {
        o->path = realpath(path, NULL); /* a link stays one */
        if (!o->path) o->path = td_strdup(path);
        char *folder = td_dir_name(o->path);
        bool ok = td_draft_open(&o->draft, folder, err);
        if (ok && exists) fchmod(o->draft.fd, info.st_mode & ACCESSPERMS); /* it may be private */
        free(folder);
        return ok;
    }
    if (!is_standard) o->fd = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
    if (o->fd < 0) return fail(o, err);
    o->is_terminal = isatty(o->fd);
    return true;
}

static bool put(td_output *o, td_str bytes, td_error *err) {
    return td_write_all(o->fd, bytes) == bytes.len || fail(o, err);
}

/* How many bytes at the end may mean something else once more have come. */
static size_t open_end(td_str text) {
    if (td_str_ends_i(text, "\r")) return 1;
    for (size_t len = 1; len <= TD_MIN(text.len, (size_t)3); len++) {
        td_str end = {text.ptr + text.len - len, len};
        if ((end.ptr[0] & 0xc0) == 0xc0) return td_str_utf8_char(end) ? 0 : len;
    }
    return 0;
}

static bool show(td_output *o, size_t bytes, td_error *err) {
    td_str text = {td_buf_str(&o->held).ptr, bytes};
    if (!td_str_is_utf8(text) || memchr(text.ptr, '\0', text.len))
        return td_fail(err, TD_REFUSED,
                       "the answer is not text, and would garble the terminal; keep it with "
                       "--output FILE, or pipe it");
    td_buf shown = {0};
    while (text.len) {
        const char *crlf = memmem(text.ptr, text.len, "\r\n", 2);
        size_t len = crlf ? (size_t)(crlf - text.ptr) : text.len, taken = len + (crlf != NULL);
        td_terminal_add_text(&shown, (td_str){text.ptr, len});
        text = (td_str){text.ptr + taken, text.len - taken};
    }
    if (shown.len) o->in_mid_line = shown.ptr[shown.len - 1] != '\n';
    bool ok = put(o, td_buf_str(&shown), err);
    td_buf_fini(&shown);
    if (bytes) td_buf_consume(&o->held, bytes);
    return ok;
}

bool td_output_write(td_output *o, td_str bytes, td_error *err) {
    if (o->path) return td_draft_write(&o->draft, bytes, err);
    if (!o->is_terminal) return put(o, bytes, err);
    td_buf_add_str(&o->held, bytes);
    return show(o, o->held.len - open_end(td_buf_str(&o->held)), err);
}

bool td_output_complete(td_output *o, td_error *err) {
    if (o->path) return td_draft_publish(&o->draft, o->path, err);
    return !o->is_terminal || show(o, o->held.len, err);
}

void td_output_fini(td_output *o) {
    if (o->in_mid_line) td_write_all(o->fd, TD_STR("\n"));
    if (o->path) td_draft_fini(&o->draft);
    if (o->fd > STDERR_FILENO) close(o->fd);
    free(o->path);
    td_buf_fini(&o->held);
}
