#include "base/cpus.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fs.h"

static void read_numbers(const char *folder, const char *name, int64_t *first, int64_t *second) {
    char *path = td_format("%s/%s", folder, name);
    td_buf text = {0};
    td_error ignored;
    if (td_read_text(path, &text, &ignored)) {
        td_str rest = td_str_trim(td_buf_str(&text));
        td_str_to_int(td_str_cut(&rest, ' '), first); /* "max" leaves it unset */
        if (second) td_str_to_int(rest, second);
    }
    td_buf_fini(&text);
    free(path);
}

static unsigned tighter(unsigned a, unsigned b) {
    return a && (!b || a < b) ? a : b;
}

unsigned td_cpu_quota(const char *root, const char *group) {
    char *folder = td_format("%s%s", root, group);
    unsigned cpus = 0;
    for (;;) {
        int64_t quota = 0, period = 0;
        read_numbers(folder, "cpu.max", &quota, &period);
        read_numbers(folder, "cpu.cfs_quota_us", &quota, NULL);
        read_numbers(folder, "cpu.cfs_period_us", &period, NULL);
        if (quota > 0 && period > 0) cpus = tighter(cpus, (unsigned)((quota - 1) / period + 1));
        char *slash = strrchr(folder + strlen(root), '/');
        if (!slash) break;
        *slash = '\0';
    }
    free(folder);
    return cpus;
}

static unsigned own_quota(void) {
    td_buf text = {0};
    td_error ignored;
    unsigned cpus = 0;
    td_read_text("/proc/self/cgroup", &text, &ignored);
    for (td_str rest = td_buf_str(&text); rest.len;) {
        td_str line = td_str_cut(&rest, '\n'); /* id:controllers:group */
        td_str_cut(&line, ':');
        td_str controllers = td_str_cut(&line, ':');
        const char *root = controllers.len ? NULL : "/sys/fs/cgroup";
        while (controllers.len)
            if (td_str_is(td_str_cut(&controllers, ','), "cpu")) root = "/sys/fs/cgroup/cpu";
        if (!root) continue;
        char *group = td_str_dup(line);
        cpus = tighter(cpus, td_cpu_quota(root, group));
        free(group);
    }
    td_buf_fini(&text);
    return cpus;
}

unsigned td_cpu_count(void) {
    cpu_set_t mask;
    long cpus = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask)
                                                              : sysconf(_SC_NPROCESSORS_ONLN);
    return tighter((unsigned)TD_MAX(cpus, 1), own_quota());
}

/* The lowest number among the CPUs of the same core. */
static int core_of(int cpu) {
    char *path = td_format("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
    td_buf text = {0};
    td_error ignored;
    bool known = td_read_text(path, &text, &ignored) && text.len;
    int core = known ? (int)strtol(td_buf_cstr(&text), NULL, 10) : cpu;
    td_buf_fini(&text);
    free(path);
    return core;
}

static int by_value(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

/* Read once, since the kernel's files are many. */
static unsigned cpus_by_core(const int **cpus) {
    static int order[CPU_SETSIZE];
    static unsigned count;
    cpu_set_t mask;
    *cpus = order;
    if (count || sched_getaffinity(0, sizeof mask, &mask) != 0) return count;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET((size_t)cpu, &mask)) order[count++] = core_of(cpu) * CPU_SETSIZE + cpu;
    qsort(order, count, sizeof *order, by_value);
    for (unsigned i = 0; i < count; i++) order[i] %= CPU_SETSIZE;
    return count;
}

void td_cpus_pin(pid_t pid, unsigned part, unsigned parts) {
    const int *cpus = NULL;
    unsigned count = cpus_by_core(&cpus), each = TD_MAX(count / parts, 1U);
    cpu_set_t share;
    CPU_ZERO(&share);
    for (unsigned i = 0; count && i < each; i++)
        CPU_SET((size_t)cpus[(part * each + i) % count], &share);

    char *tasks = td_format("/proc/%d/task", (int)pid);
    td_listing threads;
    td_error ignored; /* it has just exited */
    if (td_list_dir(tasks, &threads, &ignored)) {
        for (size_t i = 0; i < threads.count; i++)
            sched_setaffinity((pid_t)strtol(threads.names[i], NULL, 10), sizeof share, &share);
        td_listing_fini(&threads);
    }
    free(tasks);
}
