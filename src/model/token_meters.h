/* The metrics that only a native language model has. */
#pragma once

#include "model/meters.h"

enum { TD_TOKEN_METER_COUNT = 11 };

/* All zeros is a model that has none, and may be given to each of these. */
typedef struct {
    td_series *series[TD_TOKEN_METER_COUNT];
} td_token_meters;

/* Does nothing the second time. */
void td_token_meters_init(td_token_meters *t, const td_meters *others);
void td_token_meters_fini(td_token_meters *t);
void td_token_meters_first(td_token_meters *t, uint64_t waited_us);
/* Takes a TOKENS frame; false if it is malformed. */
bool td_token_meters_report(td_token_meters *t, td_wire_tokens *latest, td_str payload);
/* Sets the gauges from the model's workers. */
void td_token_meters_sample(const td_model *m);
