/* Whether two servers' answers mean the same. */
#pragma once

#include "base/error.h"

/* Bodies agree if their bytes do, or if both are JSON and differ only in layout and in numbers
 * within `tolerance`, absolute or relative. Otherwise `where` tells the first difference. */
bool td_bodies_agree(td_str ours, td_str theirs, double tolerance, td_error *where);
