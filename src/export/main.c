/* torchd export. This program opens the model and packs the result, by the server's and the
 * archiver's rules; python/torchd_export converts. Its first argument is the name that torchd was
 * called by. */
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "cli/archiver.h"
#include "cli/cli.h"
#include "cli/survey.h"
#include "export/convert.h"
#include "export/source.h"

typedef struct {
    td_export_request request;
    td_survey survey;
    td_scratch folder;
    td_package package;
    int signal_number;
} exporter;

/* `values` holds the folder of the files, and the manifest's `model` as JSON. */
static bool collect(const td_option_value *values, td_contents *c, json_t *manifest,
                    td_error *err) {
    json_object_set_new(manifest, "runtime", json_string("python"));
    json_object_set_new(manifest, "model", json_loads(values[1].text, 0, NULL));
    return td_contents_add_extras(c, values[0].text, false, err);
}

static bool is_same_file(const char *one, const char *other) {
    struct stat a, b;
    return one && stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static int convert_and_pack(exporter *e, td_archiver_job *job, const char *python) {
    int status = 0;
    json_t *model = td_export_convert(&e->request, &e->package, python, e->folder.path, &status,
                                      &e->signal_number);
    if (!model) return status;
    /* By descriptor, since the archiver would split a path at its commas. */
    td_option_value values[] = {{.text = td_format("/proc/self/fd/%d/new", e->folder.lock_fd)},
                                {.text = json_dumps(model, 0)}};
    job->values = values;
    status = td_archiver_run(job);
    job->values = NULL;
    free(values[0].text);
    free(values[1].text);
    json_decref(model);
    return status;
}

static int export_package(exporter *e) {
    const char *folder = td_export_flag(&e->request, TD_EXPORT_PATH);
    td_archiver_job job = {.kind = "model",
                           .title = "Model",
                           .name = e->package.name,
                           .suffix = ".mar",
                           .export_path = folder ? folder : ".",
                           .force = td_export_flag(&e->request, TD_EXPORT_FORCE) != NULL,
                           .announces = true,
                           .format = TD_PACK_ZIP,
                           .manifest_name = "MAR-INF/MANIFEST.json",
                           .archiver_version = TD_TORCHSERVE_VERSION,
                           .collect = collect};
    char *target = td_format("%s/%s.mar", job.export_path, job.name);
    td_settings *settings = &e->survey.in.settings;
    td_error err;
    const char *own_python = json_string_value(json_object_get(e->package.config, "python"));
    if (own_python)
        td_settings_set(settings, TD_S_PYTHON, td_str_of(own_python), TD_FROM_YAML, &err);
    bool ok = !is_same_file(e->request.model, target) ||
              td_fail(&err, TD_CONFLICT,
                      "the new archive would replace %s itself, which cannot be made from it "
                      "again; give another --export-path or --model-name",
                      target);
    /* Now, and not only after minutes of compiling. */
    ok = ok && td_archiver_check(&job, target, &err);
    char *python = ok ? td_host_find_python(&e->survey.host, settings, &err) : NULL;
    int status = python ? convert_and_pack(e, &job, python) : td_cli_fail("%s", err.message);
    free(python);
    free(target);
    return status;
}

static int run(exporter *e, const char *command) {
    static const td_export_option shared[] = {TD_EXPORT_PYTHON, TD_EXPORT_TS_CONFIG};
    char *args[2 * TD_COUNT(shared)];
    int count = 0, status = 0;
    for (size_t i = 0; i < TD_COUNT(shared); i++) {
        if (!td_export_flag(&e->request, shared[i])) continue;
        args[count++] = (char *)td_export_flag_name(shared[i]);
        args[count++] = e->request.arguments.values[shared[i]].text;
    }
    if (td_survey_init(&e->survey, command, count, args, &status)) {
        td_error err;
        bool ok =
            td_scratch_make(&e->folder, td_temp_dir(), &err) &&
            td_export_open(&e->package, &e->request, &e->survey.in.settings, e->folder.path, &err);
        status = ok ? export_package(e) : td_cli_fail("%s", err.message);
        td_package_fini(&e->package);
        td_scratch_remove(&e->folder);
    }
    td_survey_fini(&e->survey);
    return status;
}

int main(int argc, char **argv) {
    if (argc < 2) return TD_EXIT_USAGE;
    td_cli_enter(TD_COMMAND_EXPORT);
    setlocale(LC_CTYPE, "C.UTF-8"); /* libarchive converts names to it */
    exporter e = {0};
    int status = 0;
    if (td_export_request_init(&e.request, argc - 2, argv + 2, &status)) status = run(&e, argv[1]);
    td_export_request_fini(&e.request);
    if (e.signal_number) raise(e.signal_number);
    return td_cli_leave(status);
}
