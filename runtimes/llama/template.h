/* Which of the chat formats that llama.cpp knows a model gets. */
#pragma once

#include "model.h"

/* Takes `given`, or the model's own if that is "". Only the first fails the load. */
td_plugin_status lcpp_choose_template(lcpp_model *m, const char *given);
