#include "inspect.h"

#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool file_holds(const char *path, const char *text, size_t within_bytes) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return false;
    struct stat info;
    size_t bytes = fstat(fd, &info) == 0 ? (size_t)info.st_size : 0;
    if (bytes > within_bytes) bytes = within_bytes;
    void *content = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (content == MAP_FAILED) return false;
    bool found = memmem(content, bytes, text, strlen(text)) != NULL;
    munmap(content, bytes);
    return found;
}

/* Operators stand in the file by name: DynamicQuantizeLinear, -MatMul and -LSTM. A false match
 * costs only speed. */
bool onnx_quantizes_dynamically(const char *path) {
    return file_holds(path, "DynamicQuantize", SIZE_MAX);
}

bool onnx_is_lfs_pointer(const char *path) {
    return file_holds(path, "https://git-lfs", 64);
}
