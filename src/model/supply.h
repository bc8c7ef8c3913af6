/* The two jobs that a load gives to a helper process: downloading a model, and installing its
 * requirements. Each has a function that starts it and one that reads its result. Outside this
 * folder only a workflow's download uses them. */
#pragma once

#include "model/helper.h"
#include "model/load.h"

typedef void td_supplied(void *data, const td_helper_result *result);

td_helper *td_download_start(const td_registry *r, const td_load_args *load, td_supplied *done,
                             void *data, td_error *err);
/* After a success the answer has "path", "name", "temporary" and "fresh". `url` is for messages. */
bool td_download_check(const td_helper_result *result, const char *url, const td_settings *s,
                       td_error *err);

/* Says in the log if the model has requirements that are not to be installed. */
bool td_install_is_needed(const td_model *m);
/* `asked_wall_us` is when the registration began: a refresh takes no install from before. */
td_helper *td_install_start(td_model *m, uint64_t asked_wall_us, td_supplied *done, void *data,
                            td_error *err);
/* On success, tells the model's package where they are. */
bool td_install_finish(td_model *m, const td_helper_result *result, td_error *err);
