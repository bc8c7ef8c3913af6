#include "export/request.h"

#include "cli/cli.h"

bool td_export_request_init(td_export_request *r, int argc, char **argv, int *status) {
    if (!td_cli_read(&r->arguments, argc, argv, status)) return false;
    r->model = r->arguments.operands[0].text;
    if (!r->model && !td_export_flag(r, TD_EXPORT_MODEL_FILE))
        *status = td_cli_usage_error("name a model to export");
    else if (td_export_flag(r, TD_EXPORT_INPUT) && td_export_flag(r, TD_EXPORT_SHAPE))
        *status = td_cli_usage_error("give --input or --shape, not both");
    return *status == 0;
}

void td_export_request_fini(td_export_request *r) {
    td_arguments_fini(&r->arguments);
}
