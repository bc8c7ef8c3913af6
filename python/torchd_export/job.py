"""What is to be exported, and how."""

from __future__ import annotations

import contextlib
import json
import math
import os
import traceback
from typing import Any, Iterator

from torchd_worker.spec import unescape

_MAX_BATCH = 1024
_CAUSE_LINES = 12


class ExportError(Exception):
    """Its text is all that the user sees."""


@contextlib.contextmanager
def explained(what: str, mend: str = "") -> Iterator[None]:
    """Turns any failure of torch or of the model's code into an ExportError."""
    try:
        yield
    except ExportError:
        raise
    except Exception as error:
        if os.environ.get("TORCHD_TRACEBACK"):
            traceback.print_exc()
        lines = [line for line in f"{type(error).__name__}: {error}".splitlines() if line.strip()]
        if len(lines) > _CAUSE_LINES:  # TorchScript names the cause last, and torch.export first
            lines[_CAUSE_LINES - 2 : -2] = ["... (TORCHD_TRACEBACK=1 shows all)"]
        cause = "".join(f"\n    {line}" for line in lines)
        raise ExportError(f"{what}:{cause}\n{mend}".rstrip()) from error


class Job:
    def __init__(self, folder: str) -> None:
        with open(os.path.join(folder, "job.json"), encoding="utf-8") as file:
            document = json.load(file)
        flags: dict[str, str] = document["flags"]
        self.old_dir: str = document["dir"]
        self.new_dir = os.path.abspath(os.path.join(folder, "new"))
        self.answer_path = os.path.abspath(os.path.join(folder, "model.json"))
        self.config: dict[Any, Any] = unescape(document["config"])
        self.manifest: dict[str, Any] = document["manifest"] or {}
        # The manifest's `model`, with what the flags change.
        self.model: dict[str, Any] = dict(self.manifest.get("model") or {})
        self.model["modelName"] = document["name"]
        self.model["modelVersion"] = flags.get("--version", document["version"])
        if document["weights"]:
            self.model["serializedFile"] = document["weights"]
        if not self.manifest and self.config:
            self.model["configFile"] = "model-config.yaml"

        self.old_handler: str | None = document["handler"]
        if str(self.manifest.get("runtime")).upper() == "LSP" and self.old_handler:
            if "--handler" not in flags:
                raise ExportError(
                    f"the C++ handler {self.old_handler} cannot run an exported model; give "
                    "--handler a Python one, or `none` to serve the model's own tensors natively"
                )
            self.old_handler = None
        if not self.old_handler and os.path.isfile(os.path.join(self.old_dir, "handler.py")):
            self.old_handler = None if document["weights"] else "handler.py"
        self.handler = flags.get("--handler", self.old_handler)
        self.handler_file: str | None = None  # one from outside the model's folder
        if "--handler" in flags:
            self._choose_handler(flags["--handler"])

        self.format = flags["--format"]
        self.input = os.path.abspath(flags["--input"]) if "--input" in flags else None
        if self.input and not os.path.isfile(self.input):
            raise ExportError(f"--input {flags['--input']} is not a file")
        self.shape = flags.get("--shape")
        dims = flags.get("--dynamic-dims", "").replace(",", " ").split()
        self.dynamic_dims = sorted({_whole("--dynamic-dims", dim, least=1) for dim in dims})
        batch_size = self.config.get("batchSize")
        self.batch_size = batch_size if isinstance(batch_size, int) and batch_size > 0 else 1
        least = max(2, self.batch_size)
        most = flags.get("--max-batch", str(max(_MAX_BATCH, least)))
        self.max_batch = _whole("--max-batch", most, least)
        self.tolerance = _tolerance(flags["--tolerance"]) if "--tolerance" in flags else None

    def listed(self, key: str) -> list[dict[str, Any]]:
        """The YAML's `inputs` or `outputs`."""
        entries = self.config.get(key)
        if not isinstance(entries, list):
            return []
        return [entry if isinstance(entry, dict) else {} for entry in entries]

    def places(self, key: str, names: list[str]) -> list[int]:
        """Which of `names` each entry means. As for a worker: by name if all match, or in order."""
        entries = self.listed(key)
        wanted = [
            e.get("name", names[at] if at < len(names) else "") for at, e in enumerate(entries)
        ]
        if wanted and all(name in names for name in wanted):
            return [names.index(name) for name in wanted]
        return list(range(len(names)))

    def entries(self, key: str, names: list[str]) -> list[dict[str, Any]]:
        """What the YAML says of each of `names`."""
        entries, places = self.listed(key), self.places(key, names)
        found = dict(zip(places, entries)) if len(places) == len(entries) else {}
        return [found.get(at, {}) for at in range(len(names))]

    def _choose_handler(self, text: str) -> None:
        path, colon, attribute = text.partition(":")
        if text.lower() == "none":
            self.handler = None
        elif os.path.isfile(path):
            self.handler_file = os.path.abspath(path)
            self.handler = os.path.basename(path) + colon + attribute


def _whole(flag: str, text: str, least: int) -> int:
    if not text.strip().isdecimal() or int(text) < least:
        raise ExportError(f"{flag} takes whole numbers of {least} or more, not '{text}'")
    return int(text)


def _tolerance(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise ExportError(f"--tolerance takes a number such as 1e-3, not '{text}'")
