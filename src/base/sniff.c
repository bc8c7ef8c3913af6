#include "base/sniff.h"

#include "base/fs.h"

enum { SNIFFED_BYTES = 256 };

#define WEB_PAGE "is a web page, such as a login or an error; download the raw file again"
#define SHORTCUT "is a shortcut to a file; copy the file itself"
#define REPACK(format) "is packed with " format "; unpack it, or pack it as zip or tar.gz"
#define MARK(literal) \
    { literal, sizeof(literal) - 1 }

static const struct {
    td_str start;
    const char *later; /* must follow too, if given */
    td_sniff_scope scope;
    const char *verdict;
} kinds[] = {
    {MARK("version https://git-lfs"), NULL, TD_SNIFF_STAND_INS,
     "is a Git LFS pointer, not the file itself; run 'git lfs pull'"},
    {MARK("<!DOCTYPE html"), NULL, TD_SNIFF_STAND_INS, WEB_PAGE},
    {MARK("<!doctype html"), NULL, TD_SNIFF_STAND_INS, WEB_PAGE},
    {MARK("<!DOCTYPE HTML"), NULL, TD_SNIFF_STAND_INS, WEB_PAGE},
    {MARK("<html"), NULL, TD_SNIFF_STAND_INS, WEB_PAGE},
    {MARK("<HTML"), NULL, TD_SNIFF_STAND_INS, WEB_PAGE},
    {MARK("<?xml"), "<Error>", TD_SNIFF_STAND_INS,
     "is a storage service's error message; read it, and download the file again"},
    {MARK("book\0\0\0\0mark"), NULL, TD_SNIFF_STAND_INS, SHORTCUT},
    {MARK("L\0\0\0\x01\x14\x02\0"), NULL, TD_SNIFF_STAND_INS, SHORTCUT},
    {MARK("\0\x05\x16\x07"), NULL, TD_SNIFF_STAND_INS,
     "holds only macOS's notes on a file; use the one whose name has no '._'"},
    {MARK("{\\rtf"), NULL, TD_SNIFF_ALL,
     "is rich text (RTF); save it as plain text (in TextEdit: Format, Make Plain Text)"},
    {MARK("\x30\x82"), NULL, TD_SNIFF_ALL,
     "is a key or certificate in binary (DER) form; convert it to PEM with openssl"},
    {MARK("7z\xBC\xAF"), NULL, TD_SNIFF_ALL, REPACK("7-Zip's own format")},
    {MARK("Rar!\x1A"), NULL, TD_SNIFF_ALL, REPACK("RAR")},
    {MARK("\xFD\x37zXZ"), NULL, TD_SNIFF_ALL, REPACK("xz")},
    {MARK("BZh"), "1AY&SY", TD_SNIFF_ALL, REPACK("bzip2")},
    {MARK("\x28\xB5\x2F\xFD"), NULL, TD_SNIFF_ALL, REPACK("Zstandard")},
    {MARK("\xFF\xFEP\0K\0"), NULL, TD_SNIFF_ALL,
     "is a zip that PowerShell's > has turned into text; save it with -OutFile, or curl -o"},
};

const char *td_sniff(td_str start, td_sniff_scope scope) {
    start.len = TD_MIN(start.len, (size_t)SNIFFED_BYTES);
    start = td_str_trim(td_str_skip_bom(start));
    for (size_t i = 0; i < TD_COUNT(kinds); i++) {
        const char *later = kinds[i].later;
        td_str head = {start.ptr, TD_MIN(start.len, kinds[i].start.len)};
        if (kinds[i].scope <= scope && td_str_eq(head, kinds[i].start) &&
            (!later || memmem(start.ptr, start.len, later, strlen(later))))
            return kinds[i].verdict;
    }
    return NULL;
}

const char *td_sniff_file(const char *path, td_sniff_scope scope) {
    td_buf start = {0};
    td_error too_long;
    if (td_is_file(path)) td_read_file(path, SNIFFED_BYTES, &start, &too_long);
    const char *verdict = td_sniff(td_buf_str(&start), scope);
    td_buf_fini(&start);
    return verdict;
}
