/* Why a call failed, and what to do. All return false. */
#pragma once

#include "remote/target.h"
#include "trial/client.h"

/* No whole answer came. */
bool td_explain_breakdown(const td_target *t, const td_caller *c, CURLcode code, td_error *err);
/* The answer's status is 300 or more. */
bool td_explain_refusal(const td_target *t, const td_caller *c, td_error *err);
bool td_explain_wrong_api(const td_target *t, td_error *err);
