/* What a worker sends: the codec alone, and a real model that reads it while requests wait.
 * The linker replaces the spawn, so that this process holds the worker's end of everything. */
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz.h"
#include "metrics/catalog.h"
#include "model/model.h"

/* Takes one item of the frame's payload, and writes it again. */
static bool copy_item(uint32_t type, td_str *in, td_buf *out) {
    td_wire_result result;
    td_wire_metric metric;
    td_wire_request request;
    td_input input;
    td_pair pair;
    if (type == TD_FRAME_RESULTS && td_wire_take_result(in, &result)) {
        td_wire_put_result(out, &result);
    } else if (type == TD_FRAME_METRIC && td_wire_take_metric(in, &metric)) {
        td_wire_put_metric(out, &metric);
    } else if (type == TD_FRAME_BATCH && td_wire_take_request(in, &request)) {
        td_wire_put_request(out, &request);
    } else if (type == TD_FRAME_LOAD && td_wire_take_pair(in, &pair)) {
        CHECK(strlen(pair.name.ptr) == pair.name.len && strlen(pair.value.ptr) == pair.value.len);
        td_wire_put_pair(out, pair.name, pair.value);
    } else if (type == TD_FRAME_CANCEL) {
        td_str shelf = TD_STR("a shelf"), before = *in;
        if (!td_wire_take_input(in, shelf, &input)) return false;
        CHECK(fuzz_is_inside(input.name, before) && fuzz_is_inside(input.content_type, before));
        CHECK(fuzz_is_inside(input.value, before) || fuzz_is_inside(input.value, shelf));
        td_buf_add(out, before.ptr, before.len - in->len);
    } else {
        return false;
    }
    return true;
}

static bool codec(td_str in, td_error *err) {
    (void)err;
    td_frame frame;
    size_t bytes = td_frame_bytes(in), items = 0;
    td_str rest = in;
    CHECK(td_frame_take(&rest, &frame) == (bytes <= in.len));
    if (bytes > in.len) return false;
    CHECK(rest.len == in.len - bytes && fuzz_is_inside(frame.payload, in));
    td_buf out = {0};
    for (rest = fuzz_copy(frame.payload, 0); copy_item(frame.type, &rest, &out); items++)
        CHECK(
            td_str_eq(td_buf_str(&out), (td_str){frame.payload.ptr, frame.payload.len - rest.len}));
    td_buf_fini(&out);
    return items > 0;
}

enum { REQUESTS = 5 };

typedef struct {
    td_request request;
    bool ended, answered;
} client;

static td_loop loop;
static td_host host;
static struct {
    td_child *child;
    int socket, output;
} worker;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's name */
bool __wrap_td_child_spawn(td_reaper *r, td_child *child, const td_spawn *spawn, td_error *err);
bool __wrap_td_child_spawn(td_reaper *r, td_child *child, const td_spawn *spawn, td_error *err) {
    (void)r, (void)err;
    CHECK(!worker.child);
    worker.child = child;
    worker.socket = dup(spawn->fds[TD_WIRE_SOCKET_FD]);
    worker.output = dup(spawn->fds[STDOUT_FILENO]);
    return true;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void end(td_request *request) {
    client *c = TD_CONTAINER(request, client, request);
    CHECK(!c->ended);
    c->ended = true;
}

static void on_reply(td_request *request, const td_reply *reply) {
    client *c = TD_CONTAINER(request, client, request);
    CHECK(!c->ended && reply->status >= 200 && reply->status <= 999);
    CHECK(reply->headers.len <= TD_WIRE_MAX_HEADERS_BYTES);
    fuzz_touch(reply->headers);
    fuzz_touch(reply->body);
    c->ended = c->answered = reply->last;
}

static void on_fail(td_request *request, const td_error *err) {
    CHECK(err->code > TD_OK && err->code < TD_CODE_COUNT);
    fuzz_touch(td_error_text(err));
    fuzz_touch(err->tags);
    end(request);
}

static void set(td_settings *s, td_setting id, const char *text) {
    td_error err;
    CHECK(td_settings_set(s, id, td_str_of(text), TD_FROM_API, &err));
}

static void set_up(void) {
    static td_settings settings;
    td_error err;
    td_loop_init(&loop);
    td_settings_init(&settings, TD_DOOR_SERVE);
    set(&settings, TD_S_PYTHON, "/proc/self/exe"); /* it need only exist */
    set(&settings, TD_S_MAX_BATCH_DELAY, "0");
    set(&settings, TD_S_MAX_RESPONSE_SIZE, "100");
    CHECK(td_host_init(&host, &loop, &settings, "/proc/self/exe", &err));
    CHECK(td_catalog_configure(host.metrics, &settings, &err));
}

static td_model *model_new(unsigned flags) {
    td_settings s;
    td_settings_copy(&s, host.settings);
    set(&s, TD_S_BATCH_SIZE, flags & 1 ? "2" : "1");
    if (flags & 2) set(&s, TD_S_CONTINUOUS, "true");
    if (flags & 4) set(&s, TD_S_ASYNC, "true");
    if (flags & 8) set(&s, TD_S_SEQUENCES, "true");
    td_package p = {.dir = "/", .name = "m", .version = "1", .config = json_null()};
    if (flags & 16) {
        p.native = "onnx";
    } else {
        p.handler = "handler.py";
    }
    return td_model_new(&host, &p, &s, "m.mar");
}

static void turn(void) {
    uv_run(&loop.uv, UV_RUN_NOWAIT);
    uv_run(&loop.uv, UV_RUN_NOWAIT);
}

/* A step is a kind, a number, a length and a payload. Most kinds are a frame's type, and the number
 * its batch. */
static void step(td_str *in, client *clients) {
    enum { PRINT = 'p', RAW = 'r', LEAVE = 'l' };
    unsigned kind = fuzz_byte(in), number = fuzz_byte(in);
    td_str payload = fuzz_take(in, fuzz_byte(in));
    client *c = &clients[number % REQUESTS];
    if (kind == PRINT) {
        (void)!write(worker.output, payload.ptr, payload.len);
    } else if (kind == LEAVE) {
        td_request_cancel(&c->request);
        c->ended = true;
    } else {
        td_buf out = {0};
        size_t mark = kind == RAW ? 0 : td_frame_begin(&out, (td_frame_type)kind, number);
        td_buf_add_str(&out, payload);
        if (kind != RAW) td_frame_end(&out, mark);
        send(worker.socket, out.ptr, out.len, MSG_NOSIGNAL | MSG_DONTWAIT);
        td_buf_fini(&out);
    }
    turn();
}

/* One line of Prometheus's text, whose names and labels a worker may have chosen. */
static void check_sample(td_str line) {
    bool quoted = false;
    size_t blanks = 0;
    CHECK(line.len && !(line.ptr[0] >= '0' && line.ptr[0] <= '9') && td_str_is_utf8(line));
    while (line.len) {
        int c = (int)fuzz_byte(&line);
        if (quoted && c == '\\') {
            CHECK(memchr("\\\"n", (int)fuzz_byte(&line), 3));
        } else if (c == '"') {
            quoted = !quoted;
        } else if (!quoted) {
            CHECK(c >= ' ' && c <= '}');
            blanks += c == ' ';
        }
    }
    CHECK(!quoted && blanks == 1);
}

static void check_metrics(void) {
    td_buf text = {0};
    td_metrics_write(host.metrics, NULL, 0, &text);
    for (td_str rest = td_buf_str(&text); rest.len;) {
        td_str line = td_str_cut(&rest, '\n');
        if (!td_str_starts_i(line, "# ") && !td_str_starts_i(line, "torchd_")) check_sample(line);
    }
    td_buf_fini(&text);
}

static bool gone;

static void on_changed(td_watcher *watcher, td_model *m) {
    (void)watcher;
    gone = td_model_state_of(m) == TD_STATE_GONE;
}

static bool server(td_str in, td_error *err) {
    static const td_sink sink = {on_reply, on_fail};
    if (!host.loop) set_up();
    unsigned flags = fuzz_byte(&in);
    td_model *m = model_new(flags);
    td_watcher watcher = {.changed = on_changed};
    td_model_watch(m, &watcher);
    td_model_scale(m, 1, 1, 0);
    CHECK(worker.child);
    client clients[REQUESTS];
    for (client *c = clients; c < clients + REQUESTS; c++) {
        *c = (client){.request = {.id = TD_STR("id"), .sink = &sink}};
        c->request.headers = TD_STR("ts_request_sequence_id\0s\0");
        c->ended = !td_request_submit(&c->request, m, err);
    }
    while (in.len) step(&in, clients);
    if (flags & 32) check_metrics();

    td_model_remove(m, 0);
    close(worker.socket);
    close(worker.output);
    worker.child->exited(worker.child->data, 0);
    worker.child = NULL;
    turn();
    CHECK(gone);
    bool any_answered = false;
    for (client *c = clients; c < clients + REQUESTS; c++) {
        CHECK(c->ended);
        any_answered |= c->answered;
    }
    return any_answered;
}

const fuzz_parser fuzz_parsers[] = {{'c', codec}, {'s', server}, {0}};
