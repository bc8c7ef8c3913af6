/* torch-workflow-archiver */
#include "cli/archiver.h"
#include "cli/cli.h"

static bool collect(const td_option_value *v, td_contents *c, json_t *manifest, td_error *err) {
    /* Not a usage error, so that the exit status is the original's. */
    if (!td_str_of(v[TD_WAR_HANDLER].text).len || !*v[TD_WAR_SPEC_FILE].text)
        return td_fail(err, TD_INVALID,
                       "A workflow needs a --spec-file and a --handler; the handler may be an "
                       "empty .py file.");
    json_t *workflow = json_pack("{ss}", "workflowName", v[TD_WAR_NAME].text);
    json_object_set_new(manifest, "workflow", workflow);
    return td_archiver_add(c, workflow, "specFile", v[TD_WAR_SPEC_FILE].text, err) &&
           td_archiver_add(c, workflow, "handler", v[TD_WAR_HANDLER].text, err) &&
           td_contents_add_extras(c, v[TD_WAR_EXTRA_FILES].text, v[TD_WAR_KEEP_PATHS].text != NULL,
                                  err);
}

int td_cli_workflow_archiver(const char *command, int argc, char **argv) {
    (void)command;
    td_arguments a;
    const td_option_value *v = a.values;
    int status = 0;
    if (td_cli_read(&a, argc, argv, &status))
        status = td_archiver_run(&(td_archiver_job){.kind = "workflow",
                                                    .title = "Workflow",
                                                    .name = v[TD_WAR_NAME].text,
                                                    .suffix = ".war",
                                                    .export_path = v[TD_WAR_EXPORT_PATH].text,
                                                    .force = v[TD_WAR_FORCE].text != NULL,
                                                    .format = TD_PACK_ZIP,
                                                    .manifest_name = "WAR-INF/MANIFEST.json",
                                                    .archiver_version = "0.2.15",
                                                    .collect = collect,
                                                    .values = v});
    td_arguments_fini(&a);
    return status;
}
