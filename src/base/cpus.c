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
