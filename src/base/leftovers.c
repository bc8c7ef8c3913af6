#include "base/leftovers.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/log.h"

enum { SHARED_QUIET_SECONDS = 3600 };

bool td_hold(int fd, const char *path) {
    /* Where locks do not work, the sweep's fails too. */
    if (flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK) return false;
    return access(path, F_OK) == 0;
}

/* Clusters have too many file systems to list, so it is the local ones that are. */
static bool may_be_shared(int fd) {
    /* Older kernel headers lack the names of the last two: ZFS and bcachefs. */
    static const uint32_t local[] = {EXT4_SUPER_MAGIC,      XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC,      TMPFS_MAGIC,     RAMFS_MAGIC,
                                     OVERLAYFS_SUPER_MAGIC, 0x2FC12FC1,      0xCA451A4E};
    struct statfs info;
    if (fstatfs(fd, &info) != 0) return true;
    for (size_t i = 0; i < TD_COUNT(local); i++)
        if ((uint32_t)info.f_type == local[i]) return false;
    return true;
}

static bool may_go(int fd) {
    struct stat info;
    if (fstat(fd, &info) != 0 || info.st_uid != geteuid()) return false;
    if (!may_be_shared(fd)) return S_ISREG(info.st_mode) || S_ISDIR(info.st_mode);
    return S_ISREG(info.st_mode) && time(NULL) - info.st_mtime >= SHARED_QUIET_SECONDS;
}

static void remove_unless_held(const char *path) {
    const int flags = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    int fd = open(path, O_RDWR | flags); /* NFS locks a file exclusively only for a writer */
    if (fd < 0) fd = open(path, O_RDONLY | flags);
    if (fd < 0) return;
    if (may_go(fd) && flock(fd, LOCK_EX | LOCK_NB) == 0) {
        td_log(TD_INFO, "Removing %s, which a killed process left", path);
        td_remove_tree(path);
    }
    close(fd);
}

void td_sweep(const char *dir, bool (*is_left)(const char *path)) {
    DIR *listing = opendir(dir);
    if (!listing) return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        char *path = td_format("%s/%s", dir, entry->d_name);
        if (is_left(path)) remove_unless_held(path);
        free(path);
    }
    closedir(listing);
}
