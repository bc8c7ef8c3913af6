/* Private to this folder. */
#pragma once

#include "archive/package.h"

/* Fills `p` from the manifest in `p->dir` and the YAML that it names. Having none is no error. */
bool td_manifest_read(td_package *p, td_error *err);
/* For a folder with neither a manifest nor Python: reads its model-config.yaml, if it has one. */
bool td_manifest_read_usual_config(td_package *p, td_error *err);
