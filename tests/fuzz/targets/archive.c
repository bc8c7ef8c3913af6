/* The entries of zip and tar archives: whatever their names and kinds, only plain files and folders
 * appear, all inside the model's folder. The linker puts a check before each call that makes one,
 * so a name that would lead outside is a finding before anything is written there. */
#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

#include "archive/stored_zip.h"
#include "archive/unpack.h"
#include "base/fs.h"
#include "fuzz.h"

enum { MAX_BYTES = 4096, MOST_ENTRIES = 16 };

static size_t checked_calls, found_bytes;

static void check_path(const char *path) {
    checked_calls++;
    CHECK(path[0] != '/');
    for (td_str rest = td_str_of(path); rest.len;) CHECK(!td_str_is(td_str_cut(&rest, '/'), ".."));
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
int __real_mkdirat(int dir, const char *path, mode_t mode);
int __wrap_mkdirat(int dir, const char *path, mode_t mode);
int __wrap_mkdirat(int dir, const char *path, mode_t mode) {
    check_path(path);
    return __real_mkdirat(dir, path, mode);
}

int __real_openat(int dir, const char *path, int flags, mode_t mode);
int __wrap_openat(int dir, const char *path, int flags, mode_t mode);
int __wrap_openat(int dir, const char *path, int flags, mode_t mode) {
    if (flags & O_CREAT) check_path(path);
    return __real_openat(dir, path, flags, mode);
}

int __real_linkat(int from_dir, const char *from, int dir, const char *path, int flags);
int __wrap_linkat(int from_dir, const char *from, int dir, const char *path, int flags);
int __wrap_linkat(int from_dir, const char *from, int dir, const char *path, int flags) {
    check_path(from);
    check_path(path);
    return __real_linkat(from_dir, from, dir, path, flags);
}

int __real_unlinkat(int dir, const char *path, int flags);
int __wrap_unlinkat(int dir, const char *path, int flags);
int __wrap_unlinkat(int dir, const char *path, int flags) {
    check_path(path);
    return __real_unlinkat(dir, path, flags);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static int check_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)path, (void)place;
    CHECK(kind == FTW_D || (kind == FTW_F && S_ISREG(info->st_mode)));
    CHECK(!(info->st_mode & (S_ISUID | S_IWGRP | S_IWOTH)));
    if (kind == FTW_F) found_bytes += (size_t)info->st_size / info->st_nlink;
    return 0;
}

static bool unpack(const char *path, td_error *err) {
    static const atomic_bool never;
    const char *dir = fuzz_path("model");
    CHECK(mkdir(dir, 0700) == 0);
    checked_calls = found_bytes = 0;
    bool ok =
        td_unpack(path, dir, &(td_unpack_limits){.max_bytes = MAX_BYTES, .cancelled = &never}, err);
    CHECK(nftw(dir, check_entry, 16, FTW_PHYS) == 0 && found_bytes <= MAX_BYTES);
    CHECK(checked_calls || !found_bytes); /* or the checks above watch the wrong calls */
    td_remove_tree(dir);
    CHECK(!td_is_dir(dir));
    return ok;
}

static bool whole_file(td_str in, td_error *err) {
    return unpack(fuzz_file("archive", in), err);
}

typedef struct {
    mode_t mode;
    bool is_twin;
    const char *name;
    td_str content; /* or a link's target */
} entry;

static entry take_entry(td_str *in) {
    static const mode_t modes[] = {S_IFREG | 0644, S_IFREG | 06777, S_IFDIR | 0777, S_IFLNK | 0777,
                                   S_IFREG | 0644, S_IFIFO | 0644,  S_IFCHR | 0666, S_IFDIR};
    unsigned kind = fuzz_byte(in) % TD_COUNT(modes);
    const char *name = fuzz_text(in);
    return (entry){modes[kind], kind == 4, name, td_arena_copy(&fuzz_arena, fuzz_part(in))};
}

static bool zip_entries(td_str in, td_error *err) {
    const char *path = fuzz_file("archive", TD_STR(""));
    td_stored_zip zip = {.fd = open(path, O_WRONLY | O_CLOEXEC), .time = 1000000000};
    for (int i = 0; in.len && i < MOST_ENTRIES; i++) {
        entry e = take_entry(&in);
        CHECK(td_stored_zip_begin(&zip, e.name, e.content.len, e.mode) &&
              td_stored_zip_write(&zip, e.content.ptr, e.content.len) && td_stored_zip_end(&zip));
    }
    CHECK(td_stored_zip_finish(&zip) && close(zip.fd) == 0);
    td_stored_zip_fini(&zip);
    return unpack(path, err);
}

static bool tar_entries(td_str in, td_error *err) {
    const char *path = fuzz_file("archive", TD_STR(""));
    struct archive *tar = archive_write_new();
    archive_write_set_format_gnutar(tar);
    CHECK(archive_write_open_filename(tar, path) == ARCHIVE_OK);
    for (int i = 0; in.len && i < MOST_ENTRIES; i++) {
        entry e = take_entry(&in);
        if (!*e.name) continue; /* which libarchive cannot write */
        struct archive_entry *head = archive_entry_new();
        archive_entry_copy_pathname(head, e.name);
        archive_entry_set_mode(head, e.mode);
        archive_entry_set_size(head, (la_int64_t)e.content.len);
        if (S_ISLNK(e.mode)) archive_entry_copy_symlink(head, e.content.ptr);
        if (e.is_twin) archive_entry_copy_hardlink(head, e.content.ptr);
        if (archive_write_header(tar, head) >= ARCHIVE_WARN)
            archive_write_data(tar, e.content.ptr, e.content.len);
        archive_entry_free(head);
    }
    archive_write_free(tar);
    return unpack(path, err);
}

const fuzz_parser fuzz_parsers[] = {{'f', whole_file}, {'z', zip_entries}, {'t', tar_entries}, {0}};
