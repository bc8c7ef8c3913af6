/* What the Open Inference Protocol tells of the server and its models. */
#include "api/exchange.h"
#include "api/oip.h"

void td_route_server_metadata(td_exchange *x) {
    td_answer_json(x, 200,
                   json_pack("{ss ss s[sssss]}", "name", "torchd", "version", TORCHD_VERSION,
                             "extensions", "binary_tensor_data", "model_configuration",
                             "model_repository", "sequence", "statistics"));
}

void td_route_no_extension(td_exchange *x) {
    static const struct {
        const char *in_path, *name, *instead;
    } lacking[] = {
        {"sharedmemory", "shared memory", "send tensors as binary data"},
        {"trace", "trace", "it exports OpenTelemetry spans, as its settings say"},
        {"logging", "logging", "start it with --log-level"},
    };
    size_t i = 0;
    while (i + 1 < TD_COUNT(lacking) && !strstr(x->route->path, lacking[i].in_path)) i++;
    td_error err;
    td_fail(&err, TD_NO_ROUTE, "torchd does not support Triton's %s extension; %s", lacking[i].name,
            lacking[i].instead);
    td_answer_error(x, &err);
}

const td_model *td_oip_described_model(td_exchange *x) {
    const td_model *m = td_exchange_model(x);
    td_error err;
    if (!m || m->metadata || td_model_check_ready(m, &err)) return m;
    td_answer_error(x, &err);
    return NULL;
}

void td_route_model_metadata(td_exchange *x) {
    const td_model *m = td_oip_described_model(x);
    if (!m) return;
    json_t *versions = json_array();
    TD_EACH(td_model, other, &x->api->registry->models, link) {
        if (td_str_is(x->params.model, other->package.name))
            json_array_append_new(versions, td_json_text(other->package.version));
    }
    json_t *doc = json_pack("{so so ss s[] s[]}", "name", td_json_text(m->package.name), "versions",
                            versions, "platform", "", "inputs", "outputs");
    static const char *const from_worker[] = {"platform", "inputs", "outputs"};
    for (size_t i = 0; i < TD_COUNT(from_worker); i++)
        json_object_set(doc, from_worker[i], json_object_get(m->metadata, from_worker[i]));
    td_answer_json(x, 200, doc);
}
