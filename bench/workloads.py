"""The models and the requests sent to them. A new workload is a row of WORKLOADS."""

import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy
import onnxruntime

from bench import ROOT
from bench.environments import program


@dataclass(frozen=True)
class Workload:
    name: str
    handler: Path
    body: bytes
    content_type: str
    # Judges an answer by what is computed here, with no server involved.
    is_right: Callable[["Workload", bytes], bool]
    # Packed beside the handler. A server that can run it natively does so.
    onnx: Path | None = None

    def write_archive(self, store: Path) -> Path:
        """Packs the model with the real torch-model-archiver."""
        store.mkdir(parents=True, exist_ok=True)
        archiver = program("torchserve", "torch-model-archiver")
        args = [f"--model-name={self.name}", "--version=1.0", f"--handler={self.handler}"]
        if self.onnx:
            args.append(f"--serialized-file={self.onnx}")
        # The archiver stages in, and wipes, a folder of the model's name under TMPDIR.
        env = {"TMPDIR": str(store)}
        subprocess.run([archiver, *args, f"--export-path={store}"], env=env, check=True, timeout=60)
        return store / f"{self.name}.mar"


def _is_the_request(workload: Workload, answer: bytes) -> bool:
    return answer == workload.body


def _is_what_onnxruntime_gives(workload: Workload, answer: bytes) -> bool:
    session = onnxruntime.InferenceSession(workload.onnx)
    tensor = numpy.array(json.loads(workload.body), numpy.float32)
    names = [output.name for output in session.get_outputs()]
    expected = session.run(names, {session.get_inputs()[0].name: tensor})
    try:
        got = json.loads(answer)
        return all(
            numpy.shape(got[name]) == value.shape and numpy.allclose(got[name], value, 0, 1e-5)
            for name, value in zip(names, expected, strict=True)
        )
    except (ValueError, KeyError, TypeError):
        return False


ECHO = Workload(
    name="echo",
    handler=ROOT / "examples/echo/handler.py",
    body=b"0123456789abcdef" * 4,
    content_type="application/octet-stream",
    is_right=_is_the_request,
)
DIGITS = Workload(
    name="digits",
    handler=ROOT / "bench/handlers/onnx_json.py",
    body=(ROOT / "examples/digits/seven.json").read_bytes(),
    content_type="application/json",
    is_right=_is_what_onnxruntime_gives,
    onnx=ROOT / "examples/digits/digits.onnx",
)
WORKLOADS = [ECHO, DIGITS]
