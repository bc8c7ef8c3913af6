#include "base/fs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

bool td_is_dir(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool td_is_file(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

bool td_dir_holds(const char *dir, const char *path) {
    char *root = realpath(dir, NULL), *real = realpath(path, NULL);
    size_t len = root && strcmp(root, "/") != 0 ? strlen(root) : 0;
    bool inside =
        root && real && strncmp(real, root, len) == 0 && real[len] == '/' && real[len + 1];
    free(root);
    free(real);
    return inside;
}

td_str td_base_name(const char *path) {
    size_t end = strlen(path);
    while (end && path[end - 1] == '/') end--;
    size_t start = end;
    while (start && path[start - 1] != '/') start--;
    return (td_str){path + start, end - start};
}

char *td_dir_name(const char *path) {
    size_t len = (size_t)(td_base_name(path).ptr - path);
    while (len > 1 && path[len - 1] == '/') len--;
    return len ? td_str_dup((td_str){path, len}) : td_strdup(path[0] == '/' ? "/" : ".");
}

char *td_absolute_path(const char *path) {
    char *cwd = path[0] == '/' ? NULL : getcwd(NULL, 0);
    char *absolute = cwd ? td_format("%s/%s", cwd, path) : td_strdup(path);
    free(cwd);
    return absolute;
}

const char *td_hidden_suffix_hint(const char *path) {
    char *as_text = td_format("%s.txt", path), *as_rtf = td_format("%s.rtf", path);
    bool found = td_is_file(as_text) || td_is_file(as_rtf);
    free(as_text);
    free(as_rtf);
    return found ? "; an editor has added .txt or .rtf to its name, so rename it" : "";
}

bool td_read_file(const char *path, size_t max_bytes, td_buf *bytes, td_error *err) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        int cause = errno;
        return td_fail(err, TD_INVALID, "cannot open %s: %s%s", path, strerror(cause),
                       cause == ENOENT ? td_hidden_suffix_hint(path) : "");
    }
    enum { STEP = 16384 };
    ssize_t n = 0;
    while (bytes->len <= max_bytes && (n = read(fd, td_buf_reserve(bytes, STEP), STEP)) > 0)
        bytes->len += (size_t)n;
    int cause = errno;
    close(fd);
    if (n < 0) return td_fail(err, TD_INVALID, "cannot read %s: %s", path, strerror(cause));
    if (n > 0)
        return td_fail(err, TD_INVALID, "%s is over the limit of %zu MiB", path, max_bytes >> 20);
    return true;
}

bool td_read_text(const char *path, td_buf *text, td_error *err) {
    return td_read_file(path, TD_MAX_TEXT_FILE_BYTES, text, err) && td_text_decode(text, path, err);
}

size_t td_write_all(int fd, td_str bytes) {
    size_t done = 0;
    while (done < bytes.len) {
        ssize_t n = write(fd, bytes.ptr + done, bytes.len - done);
        if (n > 0) {
            done += (size_t)n;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            break;
        }
    }
    return done;
}

void td_close_all(int *fds, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (fds[i] >= 0) close(fds[i]);
        fds[i] = -1;
    }
}

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

bool td_list_dir(const char *path, td_listing *listing, td_error *err) {
    *listing = (td_listing){0};
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_visible, alphasort);
    if (count < 0) return td_fail(err, TD_INVALID, "cannot list %s: %s", path, strerror(errno));
    listing->count = (size_t)count;
    listing->names = td_calloc(listing->count, sizeof(char *));
    for (size_t i = 0; i < listing->count; i++) {
        listing->names[i] = td_strdup(entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return true;
}

void td_listing_fini(td_listing *listing) {
    for (size_t i = 0; i < listing->count; i++) free(listing->names[i]);
    free(listing->names);
    *listing = (td_listing){0};
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)kind, (void)place;
    remove(path);
    return 0;
}

void td_remove_tree(const char *path) {
    enum { OPEN_FOLDERS = 16 };
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

char *td_only_entry(const char *dir, bool (*wanted)(const char *name)) {
    td_listing listing;
    td_error ignored;
    td_list_dir(dir, &listing, &ignored);
    const char *found = NULL;
    size_t count = 0;
    for (size_t i = 0; i < listing.count; i++) {
        if (!wanted(listing.names[i])) continue;
        found = listing.names[i];
        count++;
    }
    char *name = count == 1 ? td_strdup(found) : NULL;
    td_listing_fini(&listing);
    return name;
}
