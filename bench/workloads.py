"""The models and the requests sent to them. A new workload is a row of WORKLOADS."""

import dataclasses
import enum
import json
import subprocess
from collections.abc import Callable, Mapping, Sequence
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
    """What torchd is given."""

    PYTHON = "the archive, under TorchServe's start"
    ARCHIVE = "the archive, under torchd serve"
    FILE = "the model's own file, since an archive with a custom handler runs in Python"
    EXPORTED = "what torchd export makes of the archive"


@dataclass(frozen=True)
class Workload:
    name: str
    # Its archive's, which TorchServe runs too, unless there is other `work` than an echo.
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
    # The kind of peers/work.py that does the same. Without one, TorchServe is the only peer.
    work: str | None = None
    # Each server gets the one that is best for it.
    batch_sizes: Sequence[int] = (1,)
    # The model takes far longer than any server's own work.
    is_heavy: bool = False
    # The inputs and the first output, for the runtime in a loop.
    loop_files: Callable[[], Sequence[Path]] | None = None
    # Its rivals are torchd's other ways to batch.
    compares_batching: bool = False

    @property
    def body(self) -> bytes:
        return self.request()

    def archive(self, store: Path) -> Path:
        """Packs the model with the real torch-model-archiver, unless the store has it."""
        if (store / f"{self.name}.mar").exists():
            return store / f"{self.name}.mar"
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


def _made_request(name: str) -> Path:
    return made_by(ROOT / "bench/makers/bench_requests.py", "models") / name


def _is_torchs_top_5(workload: Workload, answer: bytes) -> bool:
    assert workload.model_file
    return _matches_top_5(workload.model_file().with_name("top_5.json"), answer)


def _is_torchs_vectors(workload: Workload, answer: bytes) -> bool:
    return _is_close(_made_request("vectors.npy"), answer)


def _is_close(array: Path, answer: bytes) -> bool:
    got, expected = json.loads(answer), numpy.load(array)
    return numpy.shape(got) == expected.shape and numpy.allclose(got, expected, 0, 1e-3)


def _matches_top_5(top_5: Path, answer: bytes) -> bool:
    got, expected = json.loads(answer), json.loads(top_5.read_bytes())
    return list(got) == list(expected) and all(abs(got[k] - expected[k]) < 1e-3 for k in got)


def _is_torchs_scores(workload: Workload, answer: bytes) -> bool:
    got, expected = json.loads(answer), json.loads(made("scores.json").read_bytes())
    return numpy.shape(got) == numpy.shape(expected) and numpy.allclose(got, expected, 0, 1e-4)


def made_for_tensors(name: str) -> Path:
    return made_by(ROOT / "bench/makers/bench_resnets.py", "export") / name


def _resnet_from_tensors(runtime: str, file: str, work: str | None = None) -> Workload:
    return Workload(
        name=f"{runtime}-tensors",
        handler=None,
        request=lambda: made_for_tensors("image.npy").read_bytes(),
        model_file=lambda: made_for_tensors(file),
        content_type="application/octet-stream",
        is_right=lambda _, answer: _is_close(made_for_tensors("scores.npy"), answer),
        way=Way.FILE,
        connections=4,
        work=work,
        is_heavy=True,
        loop_files=lambda: [made_for_tensors("image.npy"), made_for_tensors("scores.npy")],
    )


def _resnet_from_jpeg(width: int) -> Workload:
    return Workload(
        name=f"jpeg-{width}",
        handler="image_classifier",
        request=lambda: _made_request(f"{width}.jpg").read_bytes(),
        model_file=lambda: made_for_tensors("resnet.onnx"),
        content_type="image/jpeg",
        is_right=lambda _, answer: _matches_top_5(_made_request(f"{width}.json"), answer),
        way=Way.ARCHIVE,
        connections=4,
        work="jpeg",
        is_heavy=True,
    )


ECHO = Workload(
    name="echo",
    handler=ROOT / "examples/echo/handler.py",
    request=lambda: b"0123456789abcdef" * 4,
    model_file=None,
    content_type="application/octet-stream",
    is_right=_is_the_request,
    work="echo",
)
BATCHED_ECHO = dataclasses.replace(ECHO, name="batches", batch_sizes=(16,))
# As large as ResNet's input.
LARGE_ECHO = dataclasses.replace(
    ECHO, name="large", request=lambda: ECHO.body * 9408, settings={"max_head_size": "131072"}
)
GRPC_ECHO = dataclasses.replace(ECHO, name="grpc", over_grpc=True)
DIGITS = Workload(
    name="digits",
    handler=None,
    request=(ROOT / "examples/digits/seven.json").read_bytes,
    model_file=lambda: DIGITS_FILE,
    content_type="application/json",
    is_right=_is_what_onnxruntime_gives,
    way=Way.FILE,
    work="json",
    batch_sizes=(1, 8, 16),
    loop_files=lambda: [DIGITS_FILE.with_name("seven.json"), _made_request("seven.npy")],
)
MINILM = Workload(
    name="minilm",
    handler=None,
    request=lambda: _made_request("tokens.json").read_bytes(),
    model_file=lambda: _made_request("minilm.onnx"),
    content_type="application/json",
    is_right=_is_torchs_vectors,
    way=Way.FILE,
    work="json",
    batch_sizes=(16,),
    is_heavy=True,
    loop_files=lambda: [_made_request("tokens.json"), _made_request("vectors.npy")],
)
JPEGS = {"451x300": _resnet_from_jpeg(451), "1920x1280": _resnet_from_jpeg(1920)}
# The clients do not fill a whole number of batches.
ADAPTIVE = {
    title: dataclasses.replace(
        workload,
        name=f"adaptive-{workload.name}",
        connections=48,
        work=None,
        batch_sizes=(32,),
        loop_files=None,
        compares_batching=True,
    )
    for title, workload in (("tiny model", DIGITS), ("MiniLM", MINILM))
}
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
    connections=4,
    is_heavy=True,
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
    "ONNX": _resnet_from_tensors("onnx", "resnet.onnx", "npy"),
    "AOTInductor": _resnet_from_tensors("aoti", "resnet.pt2"),
    "TorchScript": _resnet_from_tensors("torchscript", "resnet.pt"),
}
WORKLOADS = [ECHO, BATCHED_ECHO, LARGE_ECHO, GRPC_ECHO, DIGITS, MINILM, *JPEGS.values()]
WORKLOADS += [*TENSORS.values(), *ADAPTIVE.values(), TINY_AOTI, RESNET, EXPORTED]
WORKLOADS += [KILLED, KILLED_UNSHARED, EIGHT]
