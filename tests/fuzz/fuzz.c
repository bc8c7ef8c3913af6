#include "fuzz.h"

#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/fs.h"

/* Of CPU time, so that a busy machine does not turn into a finding. */
enum { MOST_SECONDS = 30 };

td_arena fuzz_arena;
static char *folder;

void fuzz_fail(const char *file, int line, const char *property) {
    fprintf(stderr, "%s:%d: broken property: %s\n", file, line, property);
    abort();
}

static void on_too_slow(int number) {
    (void)number;
    static const char message[] = "broken property: an input takes too much CPU time\n";
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    abort();
}

static void remove_folder(void) {
    td_remove_tree(folder);
}

__attribute__((constructor)) static void set_up(void) {
    signal(SIGPROF, on_too_slow);
    setlocale(LC_CTYPE, "C.UTF-8"); /* as the server does, for the names in archives */
    signal(SIGPIPE, SIG_IGN);
    /* The log is still formatted, as that reads input too. */
    CHECK(freopen("/dev/null", "w", stdout));
}

bool fuzz_run(td_str input) {
    char letter = (char)fuzz_byte(&input);
    const fuzz_parser *parser = fuzz_parsers;
    while (parser->run && parser->letter != letter) parser++;
    if (!parser->run) return false;
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = MOST_SECONDS}, NULL);
    td_error err = {0};
    bool taken = parser->run(input, &err);
    CHECK(taken || err.code == TD_OK || err.message[0]);
    td_arena_fini(&fuzz_arena);
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
    return taken;
}

int LLVMFuzzerTestOneInput(const char *bytes, size_t len);
int LLVMFuzzerTestOneInput(const char *bytes, size_t len) {
    fuzz_run((td_str){bytes, len});
    return 0;
}

td_str fuzz_take(td_str *in, size_t bytes) {
    td_str taken = {in->ptr, TD_MIN(bytes, in->len)};
    *in = (td_str){in->ptr + taken.len, in->len - taken.len};
    return taken;
}

unsigned fuzz_byte(td_str *in) {
    return in->len ? (unsigned char)*fuzz_take(in, 1).ptr : 0;
}

td_str fuzz_copy(td_str bytes, size_t spare_bytes) {
    char *copy = td_arena_alloc(&fuzz_arena, bytes.len + spare_bytes);
    if (bytes.len) memcpy(copy, bytes.ptr, bytes.len);
    memset(copy + bytes.len, '9', spare_bytes);
    return (td_str){copy, bytes.len};
}

td_str fuzz_part(td_str *in) {
    return fuzz_copy(td_str_cut(in, '\f'), 0);
}

const char *fuzz_text(td_str *in) {
    return td_arena_copy(&fuzz_arena, td_str_cut(in, '\f')).ptr;
}

bool fuzz_is_inside(td_str view, td_str whole) {
    uintptr_t offset = (uintptr_t)view.ptr - (uintptr_t)whole.ptr;
    return !view.len || (offset <= whole.len && view.len <= whole.len - offset);
}

void fuzz_touch(td_str view) {
    static td_buf sink;
    sink.len = 0;
    td_buf_add_str(&sink, view);
}

const char *fuzz_path(const char *name) {
    if (!folder) {
        const char *parent = getenv("TMPDIR");
        folder = td_format("%s/torchd-fuzz-XXXXXX", parent ? parent : "/tmp");
        CHECK(mkdtemp(folder) && atexit(remove_folder) == 0);
    }
    char *path = td_arena_alloc(&fuzz_arena, strlen(folder) + strlen(name) + 2);
    sprintf(path, "%s/%s", folder, name);
    return path;
}

const char *fuzz_file(const char *name, td_str content) {
    char *path = (char *)fuzz_path(name);
    for (char *slash = path + strlen(folder); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    /* Some file systems flush a file that is emptied and written again. */
    unlink(path);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    CHECK(fd >= 0 && write(fd, content.ptr, content.len) == (ssize_t)content.len);
    close(fd);
    return path;
}

static td_error *refusal;

TD_PRINTF(3, 4)
static td_plugin_status fail(td_plugin_host *h, td_plugin_status status, const char *format, ...) {
    (void)h;
    va_list args;
    va_start(args, format);
    vsnprintf(refusal->message, sizeof refusal->message, format, args);
    va_end(args);
    refusal->code = TD_INVALID_MODEL;
    return status;
}

static void *allocate(td_plugin_host *h, size_t bytes) {
    (void)h;
    return td_arena_alloc(&fuzz_arena, bytes);
}

td_plugin_host *fuzz_host(td_error *err) {
    static td_plugin_host host = {.fail = fail, .allocate = allocate};
    refusal = err;
    return &host;
}
