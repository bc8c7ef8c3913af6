/* From an exchange to a model's request, and back. Private to this folder. */
#pragma once

#include "api/exchange.h"

/* How the routes differ, all as in TorchServe. */
typedef struct {
    td_request_kind kind;
    td_request_purpose purpose;
    bool url_path; /* the handler gets the rest of the path */
    bool legacy;   /* it gets the query as inputs, and no `explain` header */
    bool bare;     /* it gets no `explain` header either */
    bool json;     /* ours: the body is that, though `curl -d` calls it a form */
} td_predict_style;

/* Makes all of a request for `m` but its sink. What it points to lives as long as the exchange. */
bool td_predict_read(td_exchange *x, const td_model *m, td_predict_style how, td_request *request,
                     td_error *err);
/* Submits a copy of `request`, and answers the exchange with what comes of it. */
void td_predict_submit(td_exchange *x, td_model *m, const td_request *request);
/* Both, for the model that the path names. */
void td_predict(td_exchange *x, td_predict_style how);
