/* The commands that call a running server. Each returns its exit status. */
#pragma once

#include "usage/arguments.h"

int td_remote_models(const td_arguments *a);
int td_remote_predict(const td_arguments *a);
