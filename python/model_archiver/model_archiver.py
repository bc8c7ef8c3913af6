"""Runs `torchd archive`, so that the library and the command write the same bytes."""

from __future__ import annotations

import dataclasses
import logging
import os
import shutil
import subprocess

from model_archiver.model_archiver_config import ModelArchiverConfig
from model_archiver.model_archiver_error import ModelArchiverError

_WARNING = "WARNING - "
_ERROR = "ERROR - "


def _find_torchd() -> str:
    # This file is PREFIX/lib/torchd/python/model_archiver/. Links stay unresolved, because in a
    # build tree `python` is one.
    beside = os.path.abspath(os.path.join(os.path.dirname(__file__), "../../../../bin"))
    found = shutil.which("torchd", path=beside) or shutil.which("torchd")
    if not found:
        raise ModelArchiverError(f"torchd is neither in {beside} nor on PATH; add it to PATH")
    return found


def _flags(config: ModelArchiverConfig) -> list[str]:
    flags = []
    for field in dataclasses.fields(ModelArchiverConfig):
        flag, value = "--" + field.name.replace("_", "-"), getattr(config, field.name)
        if isinstance(field.default, bool):
            flags += [flag] if value else []
        elif value is not None:
            flags.append(f"{flag}={value}")
    return flags


class ModelArchiver:
    @staticmethod
    def generate_model_archive(config: ModelArchiverConfig) -> None:
        """Writes the archive, or raises ModelArchiverError. Warnings go to `logging`."""
        done = subprocess.run(
            [_find_torchd(), "archive", *_flags(config)], stderr=subprocess.PIPE, check=False
        )
        lines = os.fsdecode(done.stderr).splitlines()
        while lines and lines[0].startswith(_WARNING):
            logging.getLogger(__name__).warning("%s", lines.pop(0)[len(_WARNING) :])
        if done.returncode != 0:
            message = "\n".join(lines).replace(_ERROR, "", 1)
            raise ModelArchiverError(message or f"torchd ended with status {done.returncode}")
