#include "sniff.h"

#include <archive_entry.h>
#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

bool torch_ends_with(const char *text, const char *end) {
    size_t len = strlen(text), end_len = strlen(end);
    return len >= end_len && strcmp(text + len - end_len, end) == 0;
}

struct archive *torch_open_zip(const char *path) {
    struct archive *zip = archive_read_new();
    if (zip && archive_read_support_format_zip_seekable(zip) == ARCHIVE_OK &&
        archive_read_open_filename(zip, path, 1 << 16) == ARCHIVE_OK)
        return zip;
    archive_read_free(zip);
    return NULL;
}

const char *torch_next_member(struct archive *zip) {
    struct archive_entry *entry;
    /* Members are named after the file, and libarchive converts names to the locale's encoding. */
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL), before = uselocale(utf8);
    const char *name = NULL;
    int code = archive_read_next_header(zip, &entry);
    if (code == ARCHIVE_OK || code == ARCHIVE_WARN) name = archive_entry_pathname(entry);
    uselocale(before);
    if (utf8) freelocale(utf8);
    return name;
}

static torch_file_kind kind_shown_by(const char *member) {
    if (strstr(member, "data/aotinductor/")) return TORCH_FILE_PACKAGE;
    if (torch_ends_with(member, "/constants.pkl")) return TORCH_FILE_SCRIPT;
    if (torch_ends_with(member, "archive_format") ||
        torch_ends_with(member, "serialized_exported_program.json"))
        return TORCH_FILE_EXPORTED;
    return torch_ends_with(member, "/data.pkl") ? TORCH_FILE_SAVED : TORCH_FILE_UNKNOWN;
}

torch_file_kind torch_sniff(const char *path) {
    static const struct {
        size_t at;
        const char *text;
        torch_file_kind kind;
    } MARKS[] = {{0, "\177ELF", TORCH_FILE_LIBRARY},
                 {0, "version https://git-lfs", TORCH_FILE_LFS_POINTER},
                 {0, "\x80\x02\x8a\x0a", TORCH_FILE_SAVED}, /* before torch 1.6 */
                 {8, "{\"", TORCH_FILE_SAVED}};             /* safetensors */
    char start[32] = {0};
    FILE *file = fopen(path, "rbe");
    if (!file) return TORCH_FILE_UNKNOWN;
    size_t len = fread(start, 1, sizeof start, file);
    fclose(file);
    for (size_t i = 0; len == sizeof start && i < sizeof MARKS / sizeof *MARKS; i++)
        if (memcmp(start + MARKS[i].at, MARKS[i].text, strlen(MARKS[i].text)) == 0)
            return MARKS[i].kind;

    /* The later kinds hold what marks the earlier ones, too. */
    torch_file_kind kind = TORCH_FILE_UNKNOWN;
    struct archive *zip = torch_open_zip(path);
    for (const char *member; zip && (member = torch_next_member(zip));)
        if (kind_shown_by(member) > kind) kind = kind_shown_by(member);
    archive_read_free(zip);
    return kind;
}

td_plugin_status torch_refuse_file(td_plugin_host *host, const char *path, torch_file_kind kind) {
    static const struct {
        td_plugin_status status;
        const char *text;
    } REFUSALS[] = {
        [TORCH_FILE_UNKNOWN] = {TD_PLUGIN_FAILED,
                                "is neither TorchScript nor compiled by AOTInductor, or is cut "
                                "short; save or copy it again"},
        [TORCH_FILE_LFS_POINTER] = {TD_PLUGIN_FAILED,
                                    "is a Git LFS pointer, not the model; run 'git lfs pull'"},
        [TORCH_FILE_SAVED] = {TD_PLUGIN_UNSUPPORTED,
                              "is a state dict or a pickled module, which cannot run without the "
                              "model's Python class; convert it with `torchd export`, or archive "
                              "it with --model-file and a handler"},
        [TORCH_FILE_EXPORTED] = {TD_PLUGIN_UNSUPPORTED,
                                 "is exported but not compiled; compile it with `torchd export`, "
                                 "or with torch._inductor.aoti_compile_and_package("
                                 "torch.export.load(FILE), package_path=NEW_FILE)"},
        [TORCH_FILE_SCRIPT] = {TD_PLUGIN_UNSUPPORTED, "is TorchScript; end its name with .pt"},
        [TORCH_FILE_PACKAGE] = {TD_PLUGIN_UNSUPPORTED,
                                "is an AOTInductor package; end its name with .pt2"},
        [TORCH_FILE_LIBRARY] = {TD_PLUGIN_UNSUPPORTED,
                                "is a shared library; end its name with .so"},
    };
    if (access(path, R_OK) != 0)
        return host->fail(host, TD_PLUGIN_FAILED, "cannot read %s: %s", path, strerror(errno));
    return host->fail(host, REFUSALS[kind].status, "%s %s", path, REFUSALS[kind].text);
}
