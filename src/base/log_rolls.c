/* Compressing 100 MB takes seconds, in which the log's queue would overflow. So it has a thread,
 * which lives only while there is work. */
#include "base/log_rolls.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/fs.h"
#include "base/log.h"

#define ROLLED ".rolled"

enum { DAY_CHARS = sizeof "25-Dec" - 1 };

typedef struct {
    char *path;
    char day[DAY_CHARS + 1];
    int64_t number; /* within its day */
    struct timespec written;
} roll;

typedef struct {
    roll *items; /* the newest first */
    size_t count;
} roll_list;

/* Strict, because what matches gets removed: the folder may hold the user's own files. */
static bool read_name(td_str file, const char *name, roll *r) {
    if (!td_str_is(td_str_cut(&file, '.'), name)) return false;
    td_str day = td_str_cut(&file, '.'), word = td_str_cut(&file, '.');
    if (day.len != DAY_CHARS || !isdigit((unsigned char)day.ptr[0]) ||
        !isdigit((unsigned char)day.ptr[1]) || day.ptr[2] != '-')
        return false;
    memcpy(r->day, day.ptr, DAY_CHARS);
    if (td_str_to_int(word, &r->number)) word = td_str_cut(&file, '.');
    return r->number >= 0 && r->number < INT32_MAX && td_str_is(word, "log") &&
           (td_str_is(file, "gz") || td_str_is(file, &ROLLED[1]));
}

static int newer_first(const void *left, const void *right) {
    const roll *a = left, *b = right;
    if (a->written.tv_sec != b->written.tv_sec)
        return a->written.tv_sec > b->written.tv_sec ? -1 : 1;
    if (a->written.tv_nsec != b->written.tv_nsec)
        return a->written.tv_nsec > b->written.tv_nsec ? -1 : 1;
    return (int)(b->number - a->number);
}

static roll_list list_rolls(const char *folder, const char *name) {
    td_listing files = {0};
    td_error ignored;
    td_list_dir(folder, &files, &ignored);
    roll_list rolls = {td_calloc(files.count + 1, sizeof(roll)), 0};
    for (size_t i = 0; i < files.count; i++) {
        roll r = {0};
        struct stat file;
        if (!read_name(td_str_of(files.names[i]), name, &r)) continue;
        r.path = td_format("%s/%s", folder, files.names[i]);
        if (lstat(r.path, &file) == 0) r.written = file.st_mtim;
        rolls.items[rolls.count++] = r;
    }
    td_listing_fini(&files);
    qsort(rolls.items, rolls.count, sizeof(roll), newer_first);
    return rolls;
}

static void free_rolls(roll_list *rolls) {
    for (size_t i = 0; i < rolls->count; i++) free(rolls->items[i].path);
    free(rolls->items);
}

/* Held to list and to rename, so that a roll is never missed while it changes its name. */
static pthread_mutex_t names_lock = PTHREAD_MUTEX_INITIALIZER;

bool td_log_rolls_add(const char *folder, const char *name, time_t written) {
    char day[16];
    struct tm local;
    strftime(day, sizeof day, "%d-%b", localtime_r(&written, &local));
    pthread_mutex_lock(&names_lock);
    roll_list rolls = list_rolls(folder, name);
    pthread_mutex_unlock(&names_lock);
    int number = 0;
    for (size_t i = 0; i < rolls.count; i++)
        if (strcmp(rolls.items[i].day, day) == 0)
            number = TD_MAX(number, (int)rolls.items[i].number + 1);
    free_rolls(&rolls);

    char *from = td_format("%s/%s.log", folder, name);
    char *to = number ? td_format("%s/%s.%s.%d.log" ROLLED, folder, name, day, number)
                      : td_format("%s/%s.%s.log" ROLLED, folder, name, day);
    bool ok = rename(from, to) == 0 || errno == ENOENT; /* another server has rolled it */
    free(from);
    free(to);
    return ok;
}

static bool write_gzip(int from, const char *path) {
    gzFile to = gzopen(path, "wbe1"); /* the fastest level still shrinks a log tenfold */
    if (!to) return false;
    char bytes[32 * 1024];
    ssize_t n = 0;
    while ((n = read(from, bytes, sizeof bytes)) > 0)
        if (gzwrite(to, bytes, (unsigned)n) != n) break;
    return gzclose(to) == Z_OK && n == 0;
}

static void compress_roll(const roll *r, const char *draft) {
    static bool reported;
    int from = open(r->path, O_RDONLY | O_CLOEXEC);
    if (from < 0) return;
    char *packed = td_format("%.*s.gz", (int)(strlen(r->path) - strlen(ROLLED)), r->path);
    bool taken = flock(from, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (!taken && write_gzip(from, draft)) {
        utimensat(AT_FDCWD, draft, (struct timespec[]){r->written, r->written}, 0);
        pthread_mutex_lock(&names_lock);
        if (rename(draft, packed) == 0) unlink(r->path);
        pthread_mutex_unlock(&names_lock);
    } else if (!taken) {
        if (!reported) td_log(TD_WARN, "%s stays uncompressed: %s", r->path, strerror(errno));
        reported = true;
        unlink(draft);
    }
    free(packed);
    close(from);
}

typedef struct {
    const char *folder, *name;
    unsigned kept;
} chore;

/* TorchServe's rolls have the same names, and are not ours to remove. Java never marks a gzip file
 * as made on Unix at the fastest level, which `write_gzip` does. */
static bool is_ours(const roll *r) {
    static const unsigned char our_head[] = {0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 4, 3};
    if (td_str_ends_i(td_str_of(r->path), ROLLED)) return true;
    unsigned char head[sizeof our_head] = {0};
    int fd = open(r->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) return false;
    bool same = read(fd, head, sizeof head) > 0 && memcmp(head, our_head, sizeof head) == 0;
    close(fd);
    return same;
}

static void tidy(const chore *c) {
    roll_list rolls = list_rolls(c->folder, c->name);
    /* Removing comes first, which makes room on a full disk. */
    for (size_t i = 0, ours = 0; i < rolls.count; i++)
        if (is_ours(&rolls.items[i]) && ++ours > c->kept) unlink(rolls.items[i].path);
    char *draft = td_format("%s/.%s.gz.draft", c->folder, c->name);
    for (size_t i = 0; i < rolls.count; i++)
        if (td_str_ends_i(td_str_of(rolls.items[i].path), ROLLED))
            compress_roll(&rolls.items[i], draft);
    free(draft);
    free_rolls(&rolls);
}

static struct {
    pthread_mutex_t lock;
    chore waiting[TD_LOGGER_COUNT]; /* each file at most once */
    size_t count;
    bool running;
} chores = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void *do_chores(void *unused) {
    (void)unused;
    pthread_mutex_lock(&chores.lock);
    while (chores.count) {
        chore next = chores.waiting[0];
        memmove(chores.waiting, chores.waiting + 1, --chores.count * sizeof next);
        pthread_mutex_unlock(&chores.lock);
        tidy(&next);
        pthread_mutex_lock(&chores.lock);
    }
    chores.running = false;
    pthread_mutex_unlock(&chores.lock);
    return NULL;
}

void td_log_rolls_tidy(const char *folder, const char *name, unsigned kept) {
    pthread_mutex_lock(&chores.lock);
    size_t at = 0;
    while (at < chores.count && chores.waiting[at].name != name) at++;
    if (at == chores.count) chores.waiting[chores.count++] = (chore){folder, name, kept};
    pthread_t thread;
    if (!chores.running && pthread_create(&thread, NULL, do_chores, NULL) == 0) {
        chores.running = true;
        pthread_detach(thread);
    }
    pthread_mutex_unlock(&chores.lock);
}
