#include "trial/trial.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/bar.h"
#include "base/json.h"
#include "base/url.h"
#include "cli/plan_workflows.h"
#include "cli/server.h"
#include "trial/interrupt.h"

enum { POLL_US = 20 * 1000 };

static void impose(td_settings *s, td_setting id, const char *text) {
    td_error ignored;
    td_settings_set(s, id, td_str_of(text), TD_FROM_API, &ignored);
}

static void make_private(td_settings *s, const char *socket) {
    static const td_imposed imposed[] = {
        {TD_S_ENABLE_METRICS_API, "false"},
        {TD_S_ENABLE_CONSOLE, "false"},
        {TD_S_ENABLE_MODEL_API, "false"},
        {TD_S_DISABLE_TOKENS, "true"},
        {TD_S_KEYSTORE, ""},
        {TD_S_PRIVATE_KEY_FILE, ""},
        {TD_S_CERTIFICATE_FILE, ""},
        {TD_S_EXTRA_INFERENCE_ADDRESS, ""},
        {TD_S_ENABLE_GRPC, "false"},
        {TD_S_TRACING, "false"},
        {TD_S_NO_SNAPSHOTS, "true"},
        {TD_S_LOG_LOCATION, ""},
        {TD_S_METRICS_LOCATION, ""},
        {TD_S_ACCESS_LOG, "false"},
        {TD_S_METRICS_MODE, "prometheus"},
        {TD_S_DISABLE_SYSTEM_METRICS, "true"},
        {TD_S_SYSTEM_METRICS_CMD, ""},
        {TD_S_EXIT_ON_LOAD_FAILURE, "true"},
        {TD_S_SHUTDOWN_DELAY, "0"},
    };
    for (size_t i = 0; i < TD_COUNT(imposed); i++) impose(s, imposed[i].id, imposed[i].text);
    char *address = td_format("unix:%s", socket);
    impose(s, TD_S_INFERENCE_ADDRESS, address);
    impose(s, TD_S_MANAGEMENT_ADDRESS, address);
    free(address);
}

static _Noreturn void serve(const td_trial *t, const char *command, td_load_args model,
                            const td_imposed *imposed, size_t count) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    td_bars_enable(false); /* the command draws them */
    td_settings settings;
    td_settings_copy(&settings, model.settings);
    make_private(&settings, t->socket);
    for (size_t i = 0; i < count; i++) impose(&settings, imposed[i].id, imposed[i].text);
    /* TorchServe refuses to download a file that the store already has. */
    if (td_is_url(model.location) && !td_names_workflow(&model))
        impose(&settings, TD_S_MODEL_STORE, "");
    model.settings = &settings;
    model.restored.scaled = model.restored.dispensable = false;
    _exit(td_server_run(&(td_server_args){
        .settings = &settings, .command = command, .only_model = &model, .started_fd = -1}));
}

bool td_trial_call(const td_trial *t, td_call call, td_answer *answer, td_error *err) {
    char *url = td_format("http://localhost%s", call.url);
    call.url = url;
    call.unix_socket = t->socket;
    bool ok = td_call_make(&call, answer, err);
    free(url);
    return ok;
}

json_t *td_trial_get(const td_trial *t, const char *path) {
    td_answer answer;
    td_error ignored;
    bool ok = td_trial_call(t, (td_call){.url = path}, &answer, &ignored) && answer.status == 200;
    json_t *doc = ok ? json_loadb(answer.body.ptr, answer.body.len, JSON_ALLOW_NUL, NULL) : NULL;
    td_buf_fini(&answer.body);
    return doc;
}

json_t *td_trial_describe(const td_trial *t) {
    json_t *list = td_trial_get(t, "/models");
    const json_t *listed = json_array_get(json_object_get(list, "models"), 0);
    char *name = td_url_segment(td_str_of(td_json_get_text(listed, "modelName")).ptr);
    char *path = td_format("/models/%s", name);
    json_t *versions = td_trial_get(t, path),
           *description = json_incref(json_array_get(versions, 0));
    json_decref(versions);
    json_decref(list);
    free(path);
    free(name);
    return description;
}

char *td_trial_route(const json_t *description) {
    char *name = td_url_segment(td_str_of(td_json_get_text(description, "modelName")).ptr);
    char *version = td_url_segment(td_str_of(td_json_get_text(description, "modelVersion")).ptr);
    char *route = td_format("/predictions/%s/%s", name, version);
    free(version);
    free(name);
    return route;
}

bool td_trial_start(td_trial *t, const td_trial_command *command, const td_load_args *model,
                    const td_imposed *imposed, size_t count) {
    /* A socket's path has room for about 100 bytes, which a temporary folder's may use up. */
    *t = (td_trial){.folder_fd = open(command->folder.path, O_PATH | O_DIRECTORY | O_CLOEXEC)};
    t->socket = td_format("/proc/self/fd/%d/socket", t->folder_fd);
    t->pid = td_interrupt_fork();
    if (t->pid == 0) serve(t, command->name, *model, imposed, count);
    /* Each stage of loading has a time limit, at which the server exits. */
    for (; t->pid > 0 && waitpid(t->pid, NULL, WNOHANG) == 0; usleep(POLL_US)) {
        if (td_interrupted()) return false;
        td_bars_draw();
        json_t *ready = td_trial_get(t, "/v2/health/ready");
        json_decref(ready);
        if (ready) return true;
    }
    t->pid = 0;
    return false;
}

void td_trial_stop(td_trial *t) {
    /* After the terminal's own SIGINT, a second one has the server give up on its requests. */
    int number = td_interrupted() == SIGINT ? SIGINT : SIGTERM;
    if (t->pid > 0 && kill(t->pid, number) == 0) waitpid(t->pid, NULL, 0);
    if (t->folder_fd >= 0) close(t->folder_fd);
    free(t->socket);
}
