#include "package.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../torch/sniff.h"

#define MODELS "data/aotinductor/"

typedef enum { LIBRARY, WEIGHTS, SOURCE, METADATA, KERNEL, OTHER } role;

/* The first that matches counts. */
static const struct {
    const char *suffix;
    role role;
} ROLES[] = {
    {".so", LIBRARY},
    {"_weights.blob", WEIGHTS},
    {".kernel.cpp", OTHER},
    {".cpp", SOURCE},
    {".kernel_metadata.json", OTHER},
    {"_metadata.json", METADATA},
    {".cubin", KERNEL},
    {".fatbin", KERNEL},
};

static role role_of(const char *name) {
    for (size_t i = 0; i < sizeof ROLES / sizeof *ROLES; i++)
        if (torch_ends_with(name, ROLES[i].suffix)) return ROLES[i].role;
    return OTHER;
}

static void part_close(aoti_part *part) {
    if (!part->bytes) return;
    munmap(part->bytes, part->len);
    close(part->fd);
    part->bytes = NULL;
}

/* Takes `fd`. */
static bool keep(aoti_package *package, role what, int fd) {
    struct stat info;
    size_t len = fstat(fd, &info) == 0 ? (size_t)info.st_size : 0;
    aoti_part part = {fd, mmap(NULL, len, PROT_READ, MAP_SHARED, fd, 0), len};
    if (part.bytes == MAP_FAILED) {
        close(fd);
        return false;
    }
    if (what == LIBRARY || what == WEIGHTS) {
        aoti_part *place = what == LIBRARY ? &package->library : &package->weights;
        part_close(place);
        *place = part;
        return true;
    }
    if (what == SOURCE && !package->source) package->source = strndup(part.bytes, len);
    if (what == METADATA && !package->metadata)
        package->metadata = json_loadb(part.bytes, len, 0, NULL);
    part_close(&part);
    return true;
}

static td_plugin_status open_library(aoti_package *package, td_plugin_host *host) {
    const char *path = package->path, *name = strrchr(path, '/');
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || !keep(package, LIBRARY, fd))
        return host->fail(host, TD_PLUGIN_FAILED, "cannot read %s: %s", path, strerror(errno));
    snprintf(package->kernels, sizeof package->kernels, "%.*s.", name ? (int)(name + 1 - path) : 0,
             path);
    int stem = (int)(strlen(path) - (torch_ends_with(path, ".so") ? strlen(".so") : 0));
    /* Not the source: nothing shows that a file of that name is still this library's. */
    static const char *const BESIDE[] = {"_weights.blob", "_metadata.json"};
    for (size_t i = 0; i < sizeof BESIDE / sizeof *BESIDE; i++) {
        char other[PATH_MAX];
        snprintf(other, sizeof other, "%.*s%s", stem, path, BESIDE[i]);
        fd = open(other, O_RDONLY | O_CLOEXEC);
        if (fd >= 0) keep(package, role_of(other), fd);
    }
    return TD_PLUGIN_OK;
}

/* Sets `folder` to that of the package's one model, or else of the one that torch would load. */
static td_plugin_status choose_model(const aoti_package *package, td_plugin_host *host,
                                     char folder[NAME_MAX]) {
    size_t count = 0;
    struct archive *zip = torch_open_zip(package->path);
    for (const char *member; zip && (member = torch_next_member(zip));) {
        const char *inside = strstr(member, MODELS);
        if (!inside || role_of(member) != LIBRARY || strcmp(folder, MODELS "model/") == 0) continue;
        int len = (int)(strlen(MODELS) + strcspn(inside + strlen(MODELS), "/"));
        snprintf(folder, NAME_MAX, "%.*s/", len, inside);
        count++;
    }
    archive_read_free(zip);
    if (count == 0)
        return host->fail(host, TD_PLUGIN_UNSUPPORTED,
                          "%s holds no compiled library; compile it again without "
                          "aot_inductor.package_cpp_only",
                          package->path);
    if (count > 1 && strcmp(folder, MODELS "model/") != 0)
        return host->fail(host, TD_PLUGIN_UNSUPPORTED,
                          "%s holds %zu models, and none is called 'model'; package each by itself",
                          package->path, count);
    return TD_PLUGIN_OK;
}

static int create_kernel_file(aoti_package *package, const char *member) {
    if (!package->kernels_are_ours) {
        const char *temporary = getenv("TMPDIR");
        snprintf(package->kernels, sizeof package->kernels, "%s/torchd-model-tmp.XXXXXX",
                 temporary && *temporary ? temporary : "/tmp");
        if (!mkdtemp(package->kernels)) return -1;
        package->kernels_are_ours = true;
        /* A server's start removes the folders of that name that nobody has locked. */
        package->kernels_lock = open(package->kernels, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        flock(package->kernels_lock, LOCK_SH);
    }
    char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%s%s", package->kernels, strrchr(member, '/'));
    return open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
}

/* NULL, or what went wrong. `room` is how many more bytes may be unpacked. */
static const char *unpack_member(struct archive *zip, int fd, size_t *room) {
    const void *block;
    size_t len;
    la_int64_t at;
    int code;
    while ((code = archive_read_data_block(zip, &block, &len, &at)) == ARCHIVE_OK) {
        if (len > *room) return "it is larger than this machine's memory";
        *room -= len;
        for (size_t done = 0; done < len;) {
            ssize_t n = pwrite(fd, (const char *)block + done, len - done, at + (off_t)done);
            if (n < 0) return "there is no room for it";
            done += (size_t)n;
        }
    }
    return code == ARCHIVE_EOF ? NULL : "it is damaged; copy it again";
}

static td_plugin_status unpack(aoti_package *package, td_plugin_host *host, const char *folder) {
    size_t room = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    const char *problem = NULL;
    struct archive *zip = torch_open_zip(package->path);
    for (const char *member; zip && !problem && (member = torch_next_member(zip));) {
        role what = role_of(member);
        if (what == OTHER || !strstr(member, folder)) continue;
        int fd = what == KERNEL ? create_kernel_file(package, member)
                                : memfd_create("model", MFD_CLOEXEC);
        problem = fd < 0 ? strerror(errno) : unpack_member(zip, fd, &room);
        if (fd >= 0) keep(package, what, fd);
    }
    /* The list of members also ends at one whose header is damaged. */
    if (!problem && zip && archive_errno(zip)) problem = "it is damaged; copy it again";
    archive_read_free(zip);
    if (!problem && !package->library.bytes) problem = "its library is empty";
    return problem
               ? host->fail(host, TD_PLUGIN_FAILED, "cannot unpack %s: %s", package->path, problem)
               : TD_PLUGIN_OK;
}

td_plugin_status aoti_package_open(aoti_package *package, td_plugin_host *host, const char *path) {
    *package = (aoti_package){.path = path};
    torch_file_kind kind = torch_sniff(path);
    if (kind == TORCH_FILE_LIBRARY) return open_library(package, host);
    if (kind != TORCH_FILE_PACKAGE) return torch_refuse_file(host, path, kind);
    char folder[NAME_MAX] = "";
    td_plugin_status status = choose_model(package, host, folder);
    return status ? status : unpack(package, host, folder);
}

static void remove_kernels(const char *folder) {
    DIR *listing = opendir(folder);
    if (!listing) return;
    for (struct dirent *entry; (entry = readdir(listing));)
        unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
    rmdir(folder);
}

void aoti_package_close(aoti_package *package) {
    part_close(&package->library);
    part_close(&package->weights);
    free(package->source);
    json_decref(package->metadata);
    if (!package->kernels_are_ours) return;
    remove_kernels(package->kernels);
    close(package->kernels_lock);
}

bool aoti_package_mentions(const aoti_package *package, const char *text) {
    /* Symbols and code come first. The weights, which may be gigabytes, follow. */
    enum { MAX_SEARCHED_BYTES = 64 << 20 };
    size_t len =
        package->library.len < MAX_SEARCHED_BYTES ? package->library.len : MAX_SEARCHED_BYTES;
    return memmem(package->library.bytes, len, text, strlen(text)) != NULL;
}
