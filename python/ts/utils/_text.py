"""Text and JSON as editors save them. Reads and explains them as the server's C does."""

from __future__ import annotations

import codecs
import json
import logging
import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    from typing import Any

logger = logging.getLogger(__name__)

_NOT_TEXT = {
    "version https://git-lfs": "is a Git LFS pointer, not the file itself; run 'git lfs pull'",
    "<!doctype html|<html": "is a web page, such as a login or an error; "
    "download the raw file again",
    r"\{\\rtf": "is rich text (RTF); save it as plain text (in TextEdit: Format, Make Plain Text)",
    "```": "starts with Markdown's ```; remove those lines",
}

# By what stands where the parser stopped. The last character before that is put in front.
_SLIPS = {
    ".[\u2018\u2019\u201c-\u201e]": 'a curly quote; type a straight " instead',
    ".[\xa0\u2007\u200b\u202f\u3000\ufeff]": "a no-break or invisible space; "
    "type a plain one instead",
    ".[/#]": "JSON has no comments; remove it",
    ".'": "a single quote; JSON needs \", and cmd.exe keeps the ' round an argument",
    r".?,\s*[]}]": "a comma after the last item; remove it",
    ".(True|False|None)": "write true, false or null",
    r"\{[A-Za-z_]": "a name needs double quotes; if a shell removed them, send a file",
    r".?\\": "write a backslash as \\\\, or a path with /",
}


def wide_encoding(data: bytes | bytearray) -> str | None:
    """UTF-16 or UTF-32, by the byte order mark."""
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "UTF-32"
    return "UTF-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else None


def _verdict(text: str) -> str | None:
    start = text[:256].lstrip()
    return next((v for mark, v in _NOT_TEXT.items() if re.match(mark, start, re.I)), None)


def check_text(text: str, name: object) -> None:
    """Raises ValueError if it only passes for text."""
    verdict = _verdict(text)
    if verdict:
        raise ValueError(f"{name} {verdict}")
    if "\0" in text:
        raise ValueError(
            f"{name} is not plain text: it has a NUL byte. It may be UTF-16, as PowerShell's >> "
            "adds; save it all as UTF-8"
        )


def read_text(path: str | os.PathLike[str]) -> str:
    """UTF-8, UTF-16 or UTF-32 with a byte order mark, or else Windows-1252, with a warning."""
    with open(path, "rb") as file:
        data = file.read()
    wide = wide_encoding(data)
    try:
        text = data.decode(wide or "utf-8-sig")
    except UnicodeDecodeError as error:
        if wide:
            raise ValueError(
                f"{path} starts as {wide}, but is cut short or goes on in another encoding; save "
                "it as UTF-8"
            ) from error
        logger.warning("%s is read as Windows-1252, since it is not UTF-8; save it as UTF-8", path)
        try:
            text = error.object.decode("cp1252")
        except UnicodeDecodeError:  # five bytes mean nothing there
            text = error.object.decode("latin-1")
    check_text(text, path)
    return text


def parse_json(document: str | bytes | bytearray, **options: Any) -> Any:
    """As `json.loads`, with a ValueError that says what to change."""
    if isinstance(document, str) and document[:1] == "\ufeff":
        document = document[1:]
    try:
        return json.loads(document, **options)
    except UnicodeDecodeError as error:
        raise ValueError(f"{error} (save it as UTF-8)") from error
    except json.JSONDecodeError as error:
        raise ValueError(_explain(error)) from error


def _explain(error: json.JSONDecodeError) -> str:
    text, at = error.doc, error.pos
    verdict = _verdict(text) if text.strip() else "is empty"
    if verdict:
        return f"it {verdict}"
    around = (text[max(at - 256, 0) : at].rstrip()[-1:] or " ") + text[at : at + 256]
    slip = next((slip for mark, slip in _SLIPS.items() if re.match(mark, around)), None)
    return f"{error} ({slip})" if slip else str(error)


def read_json(path: str | os.PathLike[str]) -> Any:
    """The file may be saved in any way that `read_text` reads."""

    def to_dict(members: list[tuple[str, Any]]) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for key, value in members:
            if key in result:
                repeated.append(key)
            result[key] = value
        return result

    repeated: list[str] = []
    text = read_text(path)
    try:
        document = parse_json(text, object_pairs_hook=to_dict)
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from error
    if repeated:
        logger.warning("%s repeats a key, %r, and only the last counts", path, repeated[0])
    return document
