#include "workflow/merge.h"

#include "base/json.h"

static bool check_json(td_str output, td_error *err) {
    json_error_t syntax;
    return td_json_check(output, &syntax) ||
           td_fail(err, TD_MODEL_FAILED,
                   "a workflow with several ends needs JSON from each, but at byte %d of "
                   "this output: %s",
                   syntax.position, syntax.text);
}

/* JSON has line breaks only between its tokens. */
static void add_indented(td_buf *out, td_str json) {
    while (json.len) {
        td_buf_add_str(out, td_str_cut(&json, '\n'));
        if (json.len) td_buf_add_str(out, TD_STR("\n  "));
    }
}

size_t td_merge_outputs(const td_pair *outputs, size_t count, td_buf *out, td_error *err) {
    for (size_t i = 0; i < count; i++) {
        if (!check_json(outputs[i].value, err)) return i;
        json_t *name = td_json_str(outputs[i].name);
        td_buf_add_str(out, i ? TD_STR(",\n  ") : TD_STR("{\n  "));
        td_json_write(out, name, 0);
        td_buf_add_str(out, TD_STR(": "));
        add_indented(out, td_str_trim(outputs[i].value));
        json_decref(name);
    }
    td_buf_add_str(out, TD_STR("\n}\n"));
    return count;
}
