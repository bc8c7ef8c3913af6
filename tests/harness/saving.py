"""What Windows, macOS and editors make of a clean text."""

import codecs

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
WEB_PAGE = b"\n\n<!DOCTYPE html>\n<html><head><title>Sign in</title></head></html>\n"


def crlf(text):
    return text.replace("\n", "\r\n")


# Each must give what the clean text gives. That should have an é, and a € to tell Windows-1252
# from Latin-1.
HARMLESS = {
    "clean": str.encode,
    "notepad": lambda text: crlf(text).rstrip().encode(),
    "notepad-bom": lambda text: crlf(text).encode("utf-8-sig"),
    "notepad-ansi": lambda text: crlf(text).encode("cp1252"),
    "powershell": lambda text: codecs.BOM_UTF16_LE + crlf(text).encode("utf-16-le"),
    "big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "old-mac": lambda text: text.replace("\n", "\r").encode(),
    "mixed-ends": lambda text: text.replace("\n", "\r\n", 1).encode(),
    "trailing-blanks": lambda text: (text.replace("\n", "  \n") + "\n \n").encode(),
}

# Each must be refused, with these words.
RUINOUS = {
    "textedit": (lambda text: b"{\\rtf1\\ansi\\ansicpg1252\n" + text.encode(), "Make Plain Text"),
    "git-lfs": (lambda text: LFS_POINTER, "run 'git lfs pull'"),
    "web-page": (lambda text: WEB_PAGE, "is a web page"),
    "markdown": (lambda text: f"```\n{text}```\n".encode(), "Markdown's ```"),
    "no-mark": (lambda text: text.encode("utf-16-le"), "It may be UTF-16"),
    "appended": (lambda text: text.encode() + "#\r\n".encode("utf-16-le"), "PowerShell's >>"),
    "cut-short": (lambda text: text.encode("utf-16")[:-1], "starts as UTF-16"),
}

# The same for the text of a JSON object whose first member has a string in it.
JSON_SLIPS = {
    "comma": (lambda text: text.rstrip()[:-1].rstrip() + ",\n}", "a comma after the last item"),
    "comment": (lambda text: "// ours\n" + text, "JSON has no comments"),
    "inner-comment": (lambda text: text.replace("{", "{ /* ours */", 1), "JSON has no comments"),
    "curly": (lambda text: text.replace('"', "\u201c", 1), "a curly quote"),
    "no-break": (lambda text: text.replace(": ", ":\xa0", 1), "a no-break or invisible space"),
    "single-quotes": (lambda text: text.replace('"', "'", 2), "a single quote"),
    "shell": (lambda text: text.replace('"', "", 2).replace("{", "{a", 1), "needs double quotes"),
    "python": (lambda text: text.replace("{", '{"a": True, ', 1), "write true, false or null"),
    "path": (lambda text: text.replace("{", '{"a": "C:\\models", ', 1), "write a backslash as"),
}
