/* Tells what kind of file a user gave as a PyTorch model, by its content. */
#pragma once

#include <archive.h>
#include <stdbool.h>
#include <torchd/plugin.h>

typedef enum {
    TORCH_FILE_UNKNOWN,
    TORCH_FILE_LFS_POINTER,
    TORCH_FILE_SAVED,    /* by torch.save: a state dict, or a pickled module */
    TORCH_FILE_EXPORTED, /* by torch.export.save, and not compiled */
    TORCH_FILE_SCRIPT,
    TORCH_FILE_PACKAGE, /* AOTInductor's .pt2 */
    TORCH_FILE_LIBRARY, /* its .so */
} torch_file_kind;

torch_file_kind torch_sniff(const char *path);
/* Fails with what the file is, and what to do about it. */
td_plugin_status torch_refuse_file(td_plugin_host *host, const char *path, torch_file_kind kind);

/* NULL if it is no zip file. Close it with archive_read_free. */
struct archive *torch_open_zip(const char *path);
/* The next member's name, or NULL. */
const char *torch_next_member(struct archive *zip);
bool torch_ends_with(const char *text, const char *end);
