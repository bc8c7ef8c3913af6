"""Describes an exception to the person who has to mend the handler."""

from __future__ import annotations

import logging
import sys
import traceback
from contextlib import suppress

from torchd_worker import wire

_OUR_FRAMES = ("torchd_worker.", "ts.utils.modules", "importlib", "_frozen_importlib")
_MAX_SUMMARY_CHARS = 8 * 1024
_MAX_DETAIL_CHARS = 64 * 1024


def text_of(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return f"<a {type(value).__name__} that cannot be printed>"


def summary(error: BaseException) -> str:
    """`Type: text`."""
    text = text_of(error)
    if _is_of_ts(error):
        text += "; torchd has its own ts package, which does not have this part of TorchServe"
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _is_of_ts(error: BaseException) -> bool:
    return isinstance(error, ImportError) and f"{error.name}.".startswith("ts.")


def detail(error: BaseException) -> str:
    """The traceback, from the handler's first frame on."""
    frames = error.__traceback__
    while frames and str(frames.tb_frame.f_globals.get("__name__")).startswith(_OUR_FRAMES):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def is_out_of_memory(error: BaseException) -> bool:
    # torch.OutOfMemoryError is the same class, under a name that older releases lack.
    torch_error = getattr(sys.modules.get("torch.cuda"), "OutOfMemoryError", MemoryError)
    return isinstance(error, (MemoryError, torch_error))


def result(index: int, error: BaseException, what: str) -> wire.Result:
    """`what` is TorchServe's whole message for the case, which clients may look for."""
    outcome = wire.FAILED
    if is_out_of_memory(error):
        outcome, what = wire.OUT_OF_MEMORY, "Out of resources"
    return index, outcome, 0, b"", wire.pack_message(f"{what}: {summary(error)}")


def _hint(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name and not _is_of_ts(error):
        return f"The workers run on {sys.executable}; install it there, or choose another --python."
    return str(getattr(error, "torchd_hint", ""))


def load_failure(error: BaseException) -> dict[str, object]:
    """The LOAD_FAILED document."""
    line = " ".join(filter(None, map(str.strip, summary(error).splitlines())))
    document: dict[str, object] = {
        "message": line[:_MAX_SUMMARY_CHARS].replace("\0", "\\0"),
        "out_of_memory": is_out_of_memory(error),
    }
    # With no frame of the handler's, the traceback only repeats the message.
    if (text := detail(error) + _hint(error)).strip() != line:
        document["detail"] = _shorten(text).replace("\0", "\\0")
    return document


def with_priority(text: str, level: int) -> str:
    """Marks each line with its syslog priority, by which the server logs it."""
    if level < logging.WARNING:
        return text
    mark = "<3>" if level >= logging.ERROR else "<4>"
    return mark + text.replace("\n", f"\n{mark}")


class LogFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return with_priority(super().format(record), record.levelno)


def report(text: str) -> None:
    """Writes to the model's log, unless the handler has closed the way there."""
    with suppress(Exception):
        sys.stderr.write(with_priority(_shorten(text).rstrip("\n"), logging.ERROR) + "\n")


def _shorten(text: str) -> str:
    half = _MAX_DETAIL_CHARS // 2
    return text if len(text) <= _MAX_DETAIL_CHARS else f"{text[:half]}\n[...]\n{text[-half:]}"
