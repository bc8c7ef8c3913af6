"""The presets TorchScriptHandler and MnistHandler: files of torch.save in, and out."""

import io
import json
import pickle
import struct
import subprocess
import zipfile

import numpy as np
import pytest
import zoo
from harness import python_of
from native import models, wire

ONNX_TYPES = {"float32": "float", "float64": "double"}


@pytest.fixture(scope="module")
def saved():
    return zoo.made("saved")


@pytest.fixture
def worker(tmp_path):
    with wire.workers(tmp_path) as start:

        def run(graph, preset="TorchScriptHandler", **options):
            return start(models.write_onnx(tmp_path / "m.onnx", graph), preset=preset, **options)

        yield run


def echo(element="float"):
    return f"({element}[] x) => ({element}[] y) {{ y = Identity(x) }}"


def data_of(result, dtype=np.float32):
    assert result.outcome == wire.OK, result.text
    return np.frombuffer(zipfile.ZipFile(io.BytesIO(result.body)).read("archive/data/0"), dtype)


def rezipped(path, change, compression=zipfile.ZIP_STORED):
    """`change` gets each entry's name and content, and returns the new content or None."""
    file = io.BytesIO()
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(file, "w", compression) as new:
        for name in old.namelist():
            if (content := change(name.split("/", 1)[1], old.read(name))) is not None:
                new.writestr(name, content)
    return file.getvalue()


def test_every_type_and_view_comes_back_as_torch_load_reads_it(worker, saved, tmp_path):
    expected = zoo.expected(saved)
    workers = {}
    for name, (dtype, _, _) in expected.items():
        element = dtype.removeprefix("torch.")
        if element not in workers:
            workers[element] = worker(echo(ONNX_TYPES.get(element, element)))
        (result,) = workers[element].batch((saved / f"{name}.pt").read_bytes())
        assert result.outcome == wire.OK, (name, result.text)
        assert result.headers == {"data_type": "bytes"}
        (tmp_path / f"{name}.pt").write_bytes(result.body)

    (digit,) = worker(echo(), "MnistHandler").batch((saved / "float32.pt").read_bytes())
    assert digit.headers == {"data_type": "bytes", "data_tpye": "bytes"}
    (tmp_path / "argmax.pt").write_bytes(digit.body)
    loaded = subprocess.check_output([python_of("models"), saved / "load.py", tmp_path])
    assert json.loads(loaded) == {**expected, "argmax": ["torch.int64", [], 11]}


def test_requests_are_stacked_though_the_model_does_not_say_what_it_takes(worker, saved):
    w = worker("(float[] x) => (float[N, M] y) { y = Flatten(x) }")
    files = [(saved / f"{name}.pt").read_bytes() for name in ("int8", "offset")]
    for _ in range(5):
        assert [x for result in w.batch(*files) for x in data_of(result)] == list(range(24))
    assert "answered 2 requests from one run" in w.log


def test_requests_are_stacked_and_each_gets_its_row(worker, saved):
    w = worker("(float[N, 3, 4] x) => (float[N, 3, 4] y) { y = Add(x, x) }")
    first, second, other = ((saved / f"{n}.pt").read_bytes() for n in ("int8", "offset", "scalar"))
    for _ in range(5):
        a, wrong, b = w.batch(wire.Form(data=first), other, second)
        assert [*data_of(a), *data_of(b)] == list(range(0, 48, 2))
        assert wrong.outcome == wire.BAD_INPUT
        assert "must be FP32 [-1, 3, 4], but as a batch of one its shape is [1]" in wrong.text
    assert "answered 2 requests from one run" in w.log


def test_values_that_the_models_type_cannot_hold_are_refused(worker, saved):
    (result,) = worker(echo("int64")).batch((saved / "scalar.pt").read_bytes())
    assert result.outcome == wire.BAD_INPUT
    assert "2.5, which is not an integer" in result.text


def test_what_is_not_one_tensor_is_named_and_nothing_is_run(worker, saved, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    def replaced(entry, content):
        return rezipped(saved / "offset.pt", lambda name, old: content if name == entry else old)

    def file(name):
        return (saved / f"{name}.pt").read_bytes()

    described = zipfile.ZipFile(saved / "offset.pt").read("offset/data.pkl")
    far = b"\x8a\x08" + struct.pack("<q", 2**63 - 1)
    others = ["dict", "tuple", "module", "sparse", "negated"]
    cases = [
        *((file(f"bad-{name}"), "other than one plain tensor") for name in others),
        (replaced("data.pkl", pickle.dumps(Trap(), 2)), "other than one plain tensor"),
        (replaced("data.pkl", described.replace(b"K\x0c", b"J\xff\xff\xff\xff")), "other than"),
        (replaced("data.pkl", described.replace(b"K\x0c", far)), "reach past its data"),
        (replaced("data.pkl", described.replace(b"K\x04K\x01", far + far)), "reach past its data"),
        (replaced("data/0", bytes(95)), "reach past its data"),
        (replaced("data/0", None), "lacks the tensor's data"),
        (replaced("data.pkl", None), "has no data.pkl"),
        (replaced("byteorder", b"big"), "big-endian"),
        (rezipped(saved / "offset.pt", lambda _, old: old, zipfile.ZIP_DEFLATED), "compressed"),
        (file("bad-complex"), "torch.ComplexFloatStorage, is not supported"),
        (file("bad-huge"), "expands 4 bytes to 100000000, and the limit for that is 64 MiB"),
        (file("bad-legacy"), "since torch 1.6"),
        (b"[1, 2]", "must be a tensor saved by torch.save"),
        (file("offset")[:-1], "cut short"),
        (b"PK", "cut short"),
        (b"", "has no input"),
    ]
    *results, fine = worker(echo()).batch(*(body for body, _ in cases), file("offset"))
    for result, (_, message) in zip(results, cases, strict=True):
        assert (result.outcome, message in result.text) == (wire.BAD_INPUT, True), result.text
    assert list(data_of(fine)) == list(range(12, 24))
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("name", ["stepped", "protocol-4", "c++"])
def test_a_file_with_any_byte_changed_is_answered(worker, saved, name):
    file = (saved / f"{name}.pt").read_bytes()
    changed = [
        file[:at] + bytes([byte]) + file[at + 1 :]
        for at in range(len(file))
        for byte in (0, 0xFF, ord("t"), ord("R"), file[at] ^ 1)
    ]
    assert {r.outcome for r in worker(echo()).batch(*changed)} == {wire.OK, wire.BAD_INPUT}


def test_an_answer_over_the_limit_is_refused(worker, saved):
    w = worker(echo(), settings={"max_response_size": 100})
    assert w.batch((saved / "offset.pt").read_bytes())[0].outcome == wire.TOO_LARGE


def test_a_model_with_two_inputs_or_an_unknown_preset_does_not_load(worker):
    assert (
        "the handler needs a model with one" in worker(models.SUM_AND_DIFFERENCE).loaded["message"]
    )
    assert "has no handler 'BaseHandler'" in worker(echo(), "BaseHandler").loaded["message"]
