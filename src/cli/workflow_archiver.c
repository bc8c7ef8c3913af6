/* torch-workflow-archiver */
#include "cli/archiver.h"
#include "cli/cli.h"

enum { NAME, SPEC_FILE, HANDLER, EXPORT_PATH, FORCE, EXTRA_FILES, KEEP_PATHS, OPTION_COUNT };

/* clang-format off */
static const td_option options[OPTION_COUNT] = {
    [NAME] = {.flag = "--workflow-name", .metavar = "NAME", .required = true,
        .help = "The name of the workflow and of its archive, NAME.war"},
    [SPEC_FILE] = {.flag = "--spec-file", .metavar = "FILE", .required = true,
        .help = "The YAML with the workflow's models and their graph"},
    [HANDLER] = {.flag = "--handler", .metavar = "FILE",
        .help = "The Python file with the workflow's functions. It is needed, but may be empty"},
    [EXPORT_PATH] = {.flag = "--export-path", .metavar = "DIR",
        .help = "Where to write; by default the current folder"},
    [FORCE] = {.flag = "--force", .letter = "-f",
        .help = "Replace an archive of the same name"},
    [EXTRA_FILES] = {.flag = "--extra-files", .metavar = "LIST",
        .help = "Files, folders and glob patterns, separated by commas. Files, and what folders "
                "hold, go to the archive's root"},
    [KEEP_PATHS] = {.flag = "--keep-paths", .ours = true,
        .help = "Put each extra file and folder under its relative path instead"},
};
/* clang-format on */

static const td_tool tool = {"torch-workflow-archiver",
                             "Packs a workflow. The same files give the same bytes.", options,
                             OPTION_COUNT};

static bool collect(const td_option_value *v, td_contents *c, json_t *manifest, td_error *err) {
    /* Not a usage error, so that the exit status is the original's. */
    if (!td_str_of(v[HANDLER].text).len || !*v[SPEC_FILE].text)
        return td_fail(err, TD_INVALID,
                       "A workflow needs a --spec-file and a --handler; the handler may be an "
                       "empty .py file.");
    json_t *workflow = json_pack("{ss}", "workflowName", v[NAME].text);
    json_object_set_new(manifest, "workflow", workflow);
    return td_archiver_add(c, workflow, "specFile", v[SPEC_FILE].text, err) &&
           td_archiver_add(c, workflow, "handler", v[HANDLER].text, err) &&
           td_contents_add_extras(c, v[EXTRA_FILES].text, v[KEEP_PATHS].text != NULL, err);
}

int td_cli_workflow_archiver(const char *command, int argc, char **argv) {
    (void)command;
    td_option_value v[OPTION_COUNT];
    int status = 0;
    if (td_options_parse(&tool, argc, argv, v, &status))
        status = td_archiver_run(&(td_archiver_job){.kind = "workflow",
                                                    .title = "Workflow",
                                                    .name = v[NAME].text,
                                                    .suffix = ".war",
                                                    .export_path = v[EXPORT_PATH].text,
                                                    .force = v[FORCE].text != NULL,
                                                    .format = TD_PACK_ZIP,
                                                    .manifest_name = "WAR-INF/MANIFEST.json",
                                                    .archiver_version = "0.2.15",
                                                    .collect = collect,
                                                    .values = v});
    td_options_fini(&tool, v);
    return status;
}
