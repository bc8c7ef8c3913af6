"""The models and the requests sent to them. A new workload is a row of WORKLOADS."""

import dataclasses
import enum
import json
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy
import onnxruntime

from bench import ROOT
from bench.environments import program
from bench.fixtures import made_by

DIGITS_FILE = ROOT / "examples/digits/digits.onnx"
WORKERS = 2


class Way(enum.Enum):
    """What torchd is given. The other servers always get the archive."""

    PYTHON = "the archive, under TorchServe's start"
    ARCHIVE = "the archive, under torchd serve"
    FILE = "the model's own file, since an archive with a custom handler runs in Python"
    EXPORTED = "what torchd export makes of the archive"


@dataclass(frozen=True)
class Workload:
    name: str
    # Without one there is no archive, and torchd's only peer is its runtime in a loop.
    handler: Path | str | None
    # Both are functions, since some files are made only when they are needed.
    request: Callable[[], bytes]
    model_file: Callable[[], Path] | None
    content_type: str
    # Judges an answer by what is computed here, with no server involved.
    is_right: Callable[["Workload", bytes], bool]
    way: Way = Way.PYTHON
    connections: int = 32
    # An environment whose packages its handler needs.
    packages: str | None = None
    # Only for a model that echoes.
    over_grpc: bool = False
    workers: int = WORKERS
    # More lines of the properties file.
    settings: Mapping[str, str] = field(default_factory=dict)

    @property
    def body(self) -> bytes:
        return self.request()

    def write_archive(self, store: Path) -> Path:
        """Packs the model with the real torch-model-archiver."""
        store.mkdir(parents=True, exist_ok=True)
        archiver = program("torchserve", "torch-model-archiver")
        args = [f"--model-name={self.name}", "--version=1.0", f"--handler={self.handler}"]
        if self.model_file:
            args.append(f"--serialized-file={self.model_file()}")
        # The archiver stages in, and wipes, a folder of the model's name under TMPDIR.
        env = {"TMPDIR": str(store)}
        subprocess.run([archiver, *args, f"--export-path={store}"], env=env, check=True, timeout=60)
        return store / f"{self.name}.mar"


def _is_the_request(workload: Workload, answer: bytes) -> bool:
    return answer == workload.body


def _is_what_onnxruntime_gives(workload: Workload, answer: bytes) -> bool:
    session = onnxruntime.InferenceSession(DIGITS_FILE)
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


def made(name: str) -> Path:
    return made_by(ROOT / "bench/makers/bench_models.py", "models") / name


def _resnet_50(name: str) -> Path:
    return made_by(ROOT / "bench/makers/bench_resnet50.py", "models") / name


def _is_torchs_top_5(workload: Workload, answer: bytes) -> bool:
    assert workload.model_file
    top_5 = workload.model_file().with_name("top_5.json")
    got, expected = json.loads(answer), json.loads(top_5.read_bytes())
    return list(got) == list(expected) and all(abs(got[k] - expected[k]) < 1e-3 for k in got)


def _is_torchs_scores(workload: Workload, answer: bytes) -> bool:
    got, expected = json.loads(answer), json.loads(made("scores.json").read_bytes())
    return numpy.shape(got) == numpy.shape(expected) and numpy.allclose(got, expected, 0, 1e-4)


def made_for_tensors(name: str) -> Path:
    return made_by(ROOT / "bench/makers/bench_resnets.py", "export") / name


def _is_resnets_scores(workload: Workload, answer: bytes) -> bool:
    got, expected = json.loads(answer), numpy.load(made_for_tensors("scores.npy"))
    return numpy.shape(got) == expected.shape and numpy.allclose(got, expected, 0, 1e-3)


def _resnet_from_tensors(runtime: str, file: str) -> Workload:
    return Workload(
        name=f"{runtime}-tensors",
        handler=None,
        request=lambda: made_for_tensors("image.npy").read_bytes(),
        model_file=lambda: made_for_tensors(file),
        content_type="application/octet-stream",
        is_right=_is_resnets_scores,
        way=Way.FILE,
        connections=4,
    )


ECHO = Workload(
    name="echo",
    handler=ROOT / "examples/echo/handler.py",
    request=lambda: b"0123456789abcdef" * 4,
    model_file=None,
    content_type="application/octet-stream",
    is_right=_is_the_request,
)
GRPC_ECHO = dataclasses.replace(ECHO, name="grpc", over_grpc=True)
DIGITS = Workload(
    name="digits",
    handler=ROOT / "bench/handlers/onnx_json.py",
    request=(ROOT / "examples/digits/seven.json").read_bytes,
    model_file=lambda: DIGITS_FILE,
    content_type="application/json",
    is_right=_is_what_onnxruntime_gives,
    way=Way.FILE,
)
TINY_AOTI = Workload(
    name="aoti",
    handler=ROOT / "bench/handlers/aoti_json.py",
    request=lambda: made("row.json").read_bytes(),
    model_file=lambda: made("tiny.pt2"),
    content_type="application/json",
    is_right=_is_torchs_scores,
    way=Way.FILE,
)
RESNET = Workload(
    name="resnet",
    handler="image_classifier",
    request=lambda: made("photo.jpg").read_bytes(),
    model_file=lambda: made("resnet.pt"),
    content_type="image/jpeg",
    is_right=_is_torchs_top_5,
    way=Way.ARCHIVE,
    # TorchServe goes on computing what is queued when a round ends, in its rival's time.
    connections=4,
    packages="models",
)
EXPORTED = dataclasses.replace(RESNET, name="exported", way=Way.EXPORTED)
KILLED = dataclasses.replace(
    RESNET, name="killed", way=Way.PYTHON, workers=1, settings={"fork_workers": "true"}
)
KILLED_UNSHARED = dataclasses.replace(
    KILLED, name="killed-unshared", settings={**KILLED.settings, "share_weights": "false"}
)
EIGHT = dataclasses.replace(
    RESNET,
    name="eight",
    request=lambda: _resnet_50("photo.jpg").read_bytes(),
    model_file=lambda: _resnet_50("resnet.pt"),
    way=Way.PYTHON,
    connections=8,
    workers=8,
    settings={"share_weights": "true"},
)
TENSORS = {
    "ONNX": _resnet_from_tensors("onnx", "resnet.onnx"),
    "AOTInductor": _resnet_from_tensors("aoti", "resnet.pt2"),
    "TorchScript": _resnet_from_tensors("torchscript", "resnet.pt"),
}
WORKLOADS = [ECHO, GRPC_ECHO, DIGITS, TINY_AOTI, RESNET, EXPORTED, *TENSORS.values()]
WORKLOADS += [KILLED, KILLED_UNSHARED, EIGHT]
