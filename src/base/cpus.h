#pragma once

#include <sys/types.h>

/* The CPUs that the affinity mask and the cgroup quota leave this process; at least 1. */
unsigned td_cpu_count(void);
/* The tightest quota on `group` and its ancestors under the cgroup mount `root`, rounded up to
 * whole CPUs; 0 if there is none. Reads both cgroup versions. */
unsigned td_cpu_quota(const char *root, const char *group);
/* Confines every thread of `pid` to one of `parts` shares of the CPUs that this process may use.
 * The threads of a core stay in one share. */
void td_cpus_pin(pid_t pid, unsigned part, unsigned parts);
