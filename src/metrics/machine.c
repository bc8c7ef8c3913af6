#include "metrics/machine.h"

#include <math.h>
#include <stdlib.h>
#include <sys/statvfs.h>

#include "base/fs.h"

double td_percent(double part, double whole) {
    if (!(whole > 0 && part >= 0)) return NAN;
    return (double)(uint64_t)(TD_MIN(part / whole, 1.0) * 1000 + 0.5) / 10;
}

/* Empty if it cannot be read. */
static td_buf read_file(const char *path) {
    td_buf text = {0};
    td_error ignored;
    td_read_text(path, &text, &ignored);
    return text;
}

static void read_cpu(td_machine *m) {
    enum { IDLE = 3, IO_WAIT = 4, STATES = 8 }; /* guests' time, which follows, is in user time */
    td_buf text = read_file("/proc/stat");
    char *at = strchr(td_buf_cstr(&text), ' ');
    uint64_t busy = 0, all = 0;
    for (int state = 0; at && state < STATES; state++) {
        uint64_t ticks = strtoull(at, &at, 10);
        all += ticks;
        if (state != IDLE && state != IO_WAIT) busy += ticks;
    }
    td_buf_fini(&text);
    m->figures[TD_CPU_PERCENT] = m->all_ticks ? td_percent((double)busy - (double)m->busy_ticks,
                                                           (double)all - (double)m->all_ticks)
                                              : NAN;
    m->busy_ticks = busy;
    m->all_ticks = all;
}

static double megabytes_of(const char *meminfo, const char *key) {
    const char *line = strstr(meminfo, key);
    return line ? strtod(line + strlen(key), NULL) / 1024 : NAN;
}

static void read_memory(td_machine *m) {
    td_buf text = read_file("/proc/meminfo");
    double total = megabytes_of(td_buf_cstr(&text), "MemTotal:");
    double available = megabytes_of(td_buf_cstr(&text), "MemAvailable:");
    td_buf_fini(&text);
    m->figures[TD_MEMORY_AVAILABLE_MB] = available;
    m->figures[TD_MEMORY_USED_MB] = total - available;
    m->figures[TD_MEMORY_PERCENT] = td_percent(total - available, total);
}

static void read_disk(td_machine *m) {
    struct statvfs disk = {0};
    double block_gb = statvfs("/", &disk) == 0 ? (double)disk.f_frsize / (1 << 30) : NAN;
    double used = (double)(disk.f_blocks - disk.f_bfree) * block_gb;
    double available = (double)disk.f_bavail * block_gb;
    m->figures[TD_DISK_AVAILABLE_GB] = available;
    m->figures[TD_DISK_USED_GB] = used;
    m->figures[TD_DISK_PERCENT] = td_percent(used, used + available);
}

void td_machine_read(td_machine *m) {
    read_cpu(m);
    read_memory(m);
    read_disk(m);
}
