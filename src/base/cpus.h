#pragma once

/* The CPUs that the affinity mask and the cgroup quota leave this process; at least 1. */
unsigned td_cpu_count(void);
/* The tightest quota on `group` and its ancestors under the cgroup mount `root`, rounded up to
 * whole CPUs; 0 if there is none. Reads both cgroup versions. */
unsigned td_cpu_quota(const char *root, const char *group);
