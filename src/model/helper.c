#include "model/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/bar.h"
#include "base/json.h"
#include "io/tap.h"

/* The tail must fit into an error's message. The last reads cover a full pipe. */
enum { TAIL_BYTES = 1500, READ_BYTES = 16 * 1024, MAX_LAST_READS = 64 };

struct td_helper {
    td_child child;
    td_timer *deadline;
    td_watch *watch;
    int output_fd, answer_fd;
    td_buf tail;
    td_tap progress;
    td_bar bar;
    bool tail_is_cut, timed_out;
    void (*done)(void *data, const td_helper_result *result);
    void *data;
};

static ssize_t read_output(td_helper *h) {
    ssize_t n = read(h->output_fd, td_buf_reserve(&h->tail, READ_BYTES), READ_BYTES);
    if (n > 0) h->tail.len += (size_t)n;
    if (h->tail.len > TAIL_BYTES) {
        td_buf_consume(&h->tail, h->tail.len - TAIL_BYTES);
        h->tail_is_cut = true;
    }
    return n;
}

static void on_output(void *data, bool readable, bool writable) {
    (void)readable, (void)writable;
    td_helper *h = data;
    ssize_t n = read_output(h);
    if (td_read_has_ended(n)) td_watch_readable(h->watch, false);
}

/* A new string. */
static char *last_lines(const td_helper *h) {
    td_str text = td_str_trim(td_buf_str(&h->tail)), whole_lines = text;
    td_str_cut(&whole_lines, '\n');
    return td_str_dup(h->tail_is_cut && whole_lines.len ? whole_lines : text);
}

static void helper_free(td_helper *h) {
    td_watch_free(h->watch);
    td_tap_close(&h->progress);
    td_bar_end(&h->bar);
    td_timer_free(h->deadline);
    if (h->output_fd >= 0) close(h->output_fd);
    if (h->answer_fd >= 0) close(h->answer_fd);
    td_buf_fini(&h->tail);
    free(h);
}

static void on_exited(void *data, int wait_status) {
    td_helper *h = data;
    for (int i = 0; i < MAX_LAST_READS && read_output(h) > 0; i++) continue;
    lseek(h->answer_fd, 0, SEEK_SET);
    json_t *answer = json_loadfd(h->answer_fd, 0, NULL);
    char *how = td_child_describe_exit(wait_status), *lines = last_lines(h);
    char *ended = td_format("the helper process %s", how);
    h->done(h->data, &(td_helper_result){
                         .answer = answer,
                         .problem = answer ? td_json_get_text(answer, "error") : ended,
                         .timed_out = h->timed_out && !answer,
                         .last_lines = lines,
                     });
    free(ended);
    free(lines);
    free(how);
    json_decref(answer);
    helper_free(h);
}

static void on_deadline(void *data) {
    td_helper *h = data;
    h->timed_out = true;
    td_child_kill(&h->child);
}

/* A new array of borrowed strings. */
static char **environment(const td_host *host, bool runs_model_code) {
    size_t count = 0;
    while (environ[count]) count++;
    char **env = td_calloc(count + 1, sizeof *env), **next = env;
    for (size_t i = 0; i < count; i++) {
        td_str name = {environ[i], strcspn(environ[i], "=")};
        if (!runs_model_code || !td_host_hides_variable(host, name)) *next++ = environ[i];
    }
    return env;
}

static bool move_bar(void *data, td_str line) {
    td_helper *h = data;
    int64_t bytes = 0, total = 0;
    if (td_str_to_int(td_str_cut(&line, ' '), &bytes) &&
        td_str_to_int(td_str_cut(&line, ' '), &total)) {
        td_bar_begin(&h->bar, TD_BAR_BYTES, "%.*s", TD_STR_ARG(line));
        td_bar_set(&h->bar, (uint64_t)bytes, (uint64_t)total);
    }
    return true;
}

/* The helper's end, or -1. */
static int open_progress(td_helper *h, td_host *host, const char *label) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return -1;
    td_tap_open(&h->progress, host->loop, ends[0], TD_INFO, label);
    if (td_bars_enabled()) td_tap_filter_by(&h->progress, move_bar, h);
    return ends[1];
}

td_helper *td_helper_start(td_host *host, const td_helper_args *args, td_error *err) {
    td_helper *h = td_calloc(1, sizeof *h);
    h->child = (td_child){.exited = on_exited, .data = h};
    h->done = args->done;
    h->data = args->data;
    h->answer_fd = memfd_create("torchd-answer", MFD_CLOEXEC);
    int job = memfd_create("torchd-job", MFD_CLOEXEC), output[2] = {-1, -1};
    bool ok = (h->answer_fd >= 0 && job >= 0 && json_dumpfd(args->job, job, JSON_COMPACT) == 0 &&
               lseek(job, 0, SEEK_SET) == 0 && pipe2(output, O_CLOEXEC) == 0) ||
              td_fail(err, TD_INTERNAL, "cannot run %s: %s", args->argv[0], strerror(errno));
    h->output_fd = output[0];
    char **env = environment(host, args->runs_model_code);
    int progress = args->progress_label ? open_progress(h, host, args->progress_label) : -1;
    td_spawn spawn = {
        .argv = args->argv,
        .env = env,
        .cwd = args->cwd,
        .fds = {job, output[1], output[1], h->answer_fd, progress < 0 ? job : progress}};
    ok = ok && td_child_spawn(&host->reaper, &h->child, &spawn, err);
    free(env);
    if (job >= 0) close(job);
    if (progress >= 0) close(progress);
    if (output[1] >= 0) close(output[1]);
    if (!ok) {
        helper_free(h);
        return NULL;
    }
    h->watch = td_watch_new(host->loop, h->output_fd, on_output, h);
    h->deadline = td_timer_new(host->loop, on_deadline, h);
    td_timer_set(h->deadline, td_now_us() + args->timeout_us);
    return h;
}

void td_helper_kill(td_helper *helper) {
    if (helper) td_child_kill(&helper->child);
}
