/* Inference by the Open Inference Protocol. */
#include "api/oip.h"
#include "api/predict.h"

void td_route_infer(td_exchange *x) {
    td_predict(x, (td_predict_style){.kind = TD_KIND_OIP});
}

void td_route_v2_explain(td_exchange *x) {
    td_predict(x, (td_predict_style){.kind = TD_KIND_OIP, .purpose = TD_TO_EXPLAIN});
}
