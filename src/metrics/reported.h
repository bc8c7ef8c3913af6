/* Metrics that a child process reports, whose names and labels nobody knows beforehand. What it
 * sends is untrusted. Loop thread only. */
#pragma once

#include "base/list.h"
#include "metrics/catalog.h"
#include "wire/wire.h"

enum { TD_MAX_REPORTED_SERIES = 1000 };

typedef struct {
    td_metrics *metrics;
    td_section section;
    const char *owner; /* for the log */
    td_link series;
    size_t count;
    bool warned_of_limits;
} td_reported;

/* Borrows `owner`. */
void td_reported_init(td_reported *r, td_metrics *metrics, td_section section, const char *owner);
void td_reported_fini(td_reported *r);
/* Drops, with one warning, what is over the limits or is refused by the catalog. */
void td_reported_record(td_reported *r, const td_wire_metric *metric);
/* The same for a line as TorchServe's Python prints it; false if it is none:
 * NAME.UNIT:VALUE|#NAME:VALUE,...[|#type:TYPE][|#hostname:HOST,TIME[,REQUEST_IDS]] */
bool td_reported_record_line(td_reported *r, td_str line);
