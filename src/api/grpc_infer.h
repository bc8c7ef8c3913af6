/* ModelInfer. Its tensors reach the route in HTTP's binary form, so that workers know only that.
 * Private to this folder. */
#pragma once

#include "api/grpc_front.h"
#include "api/oip.h"

/* grpc_infer_read.c */
bool td_rpc_read_infer(td_rpc_exchange *e, td_error *err);
/* Unless the request has raw contents, its handler gets JSON and its caller typed contents. */
bool td_rpc_read_torchserve_infer(td_rpc_exchange *e, td_error *err);
/* For the lists of a request, each item of which costs the loop some time. */
bool td_rpc_check_count(size_t count, const char *what, td_error *err);

/* grpc_infer_write.c */
bool td_rpc_write_infer(td_rpc_exchange *e, const td_reply *reply, td_error *err);
void td_rpc_write_infer_error(td_rpc_exchange *e, td_grpc_status status, const td_error *err);
