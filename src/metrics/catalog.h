/* TorchServe's metrics and the handlers': which are reported, with what type, unit and labels, and
 * whether their values are logged too. The user's metrics.yaml decides, or else TorchServe's own
 * list. As there, the name alone finds an entry, and values bind to its dimensions by position.
 * The torchd_ metrics do not come this way, and no file hides them. Loop thread only. */
#pragma once

#include "config/settings.h"
#include "metrics/metrics.h"

typedef enum { TD_SERVER_METRICS, TD_MODEL_METRICS, TD_SECTION_COUNT } td_section;

enum { TD_MAX_DIMENSIONS = 16 };

/* Before any series is held. */
bool td_catalog_configure(td_metrics *m, const td_settings *settings, td_error *err);
/* A new reference: what a Python worker needs to know of all this. */
json_t *td_catalog_for_workers(const td_metrics *m);

/* A metric as its maker sees it. An entry of its name overrides all but the labels' values. */
typedef struct {
    td_str name, unit;
    td_metric_type type;
    const td_pair *labels; /* without the host name, which is added */
    size_t count;
} td_shape;

typedef enum { TD_UNLISTED, TD_MISFIT, TD_CLASH } td_refusal;

/* NULL, with the reason, if it is not reported. */
td_series *td_catalog_hold(td_metrics *m, td_section section, const td_shape *shape,
                           td_refusal *why);
/* One of TorchServe's own, with the values of its dimensions but for the host name, and then NULL.
 * Returns NULL if the user's file leaves it out. */
td_series *td_catalog_hold_builtin(td_metrics *m, const char *name, ...) __attribute__((sentinel));
