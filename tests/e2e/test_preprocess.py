"""The YAML's `preprocess`, against Pillow and torchvision. The models hand their input back."""

import base64
import json
import struct
import subprocess
import zlib

import numpy as np
import psutil
import pytest
import zoo
from harness import BUILD, write_model
from native import models, wire

ANY_IMAGE = models.identity("uint8", "N, H, W, C")
SMALL = {"resize": [4, 6], "layout": "nhwc"}
# Where the height shrinks far more than the width, Pillow 13 resizes down before it does across,
# and so rounds otherwise. Bicubic also clips its overshoot in between.
DOWN_FIRST = {"tall.jpg", "progressive-tall.jpg", "restarts.jpg", "lossless.webp", "interlaced.png"}
ROUNDING = {"short-side": 1, "exact": 1, "both": 1, "grey": 1, "bicubic": 12}


@pytest.fixture(scope="module")
def pictures():
    return zoo.made("pictures")


@pytest.fixture
def worker(tmp_path):
    with wire.workers(tmp_path) as start:

        def run(preprocess, graph=ANY_IMAGE, **options):
            model = models.write_onnx(tmp_path / "model.onnx", graph)
            return start(model, model_config={"preprocess": preprocess}, **options)

        yield run


def pixels(w, file):
    return np.array(w.answers(file.read_bytes())[0])


@pytest.mark.parametrize(
    ("case", "steps"),
    [
        ("nothing", {}),
        ("crop", {"crop": [37, 50]}),
        ("crop-beyond", {"crop": [150, 121]}),
        ("short-side", {"resize": 40}),
        ("exact", {"resize": [31, 333]}),
        ("both", {"resize": 64, "crop": 45}),
        ("bicubic", {"resize": 64, "crop": 45, "interpolation": "Bicubic"}),
        ("grey", {"resize": 64, "crop": 45, "color": "gray"}),
    ],
)
def test_every_kind_of_file_gives_pillows_pixels(worker, pictures, case, steps):
    w = worker({**steps, "layout": "nhwc"})
    expected = np.load(pictures / f"{case}.npz")
    assert len(expected) == 29
    for name in expected:
        if steps or name != "large.jpg":
            slack = ROUNDING.get(case, 0) if name in DOWN_FIRST or case == "exact" else 0
            found = pixels(w, pictures / name)
            np.testing.assert_allclose(found, expected[name], 0, slack, err_msg=name)
            assert found.shape == expected[name].shape


@pytest.mark.parametrize("name", ["large.jpg", "tall.jpg"])
def test_imagenet_gives_torchvisions_tensor(worker, pictures, name):
    w = worker("imagenet", models.identity("float", "N, 3, 224, 224"))
    found = pixels(w, pictures / name).astype(np.float32)
    np.testing.assert_array_equal(found, np.load(pictures / "imagenet.npz")[name])


@pytest.mark.parametrize("flags", [[], ["--portable"]])
def test_the_timed_program_does_the_same_work_with_and_without_avx2(pictures, tmp_path, flags):
    command = [BUILD / "tools/time-image", *flags, pictures / "large.jpg", "2", tmp_path / "out"]
    report = json.loads(subprocess.check_output(command))
    assert 0 < report["best_cpu_ms"] <= report["mean_cpu_ms"]
    assert not (flags and report["avx2"])
    expected = np.load(pictures / "imagenet.npz")["large.jpg"]
    np.testing.assert_array_equal(np.fromfile(tmp_path / "out", np.float32), expected.ravel())


@pytest.mark.parametrize(
    ("element", "shape", "steps", "convert"),
    [
        ("float", "N, 3, 37, 50", {}, lambda x: x.transpose(2, 0, 1) / 255),
        ("float", "1, 37, 50, 3", {"mean": 0.5, "std": [0.5]}, lambda x: x / 127.5 - 1),
        ("double", "N, 5550", {"layout": "NHWC", "rescale": False}, np.ravel),
        ("float16", "N, H, W, 3", {}, lambda x: (x / 255).astype(np.float16)),
        ("int8", "N, H, W, 3", {"mean": 128}, lambda x: x - 128.0),
        (
            "float",
            "N, H, W, 3",
            {"color": "bgr", "rescale": False, "mean": [104, 117, 123]},
            lambda x: x[..., ::-1] - [104, 117, 123],
        ),
    ],
)
def test_type_and_layout_follow_the_model(worker, pictures, element, shape, steps, convert):
    w = worker({"crop": [37, 50], **steps}, models.identity(element, shape))
    expected = convert(np.load(pictures / "crop.npz")["wide.png"])
    np.testing.assert_allclose(pixels(w, pictures / "wide.png"), expected, atol=1e-6)


def test_a_grey_image_may_have_no_channel(worker, pictures):
    w = worker({"resize": 64, "crop": 45, "color": "grey"}, models.identity("uint8", "N, 45, 45"))
    expected = np.load(pictures / "grey.npz")["wide.png"][..., 0]
    np.testing.assert_array_equal(pixels(w, pictures / "wide.png"), expected)


def test_an_image_comes_raw_in_a_form_or_in_base64(worker, pictures):
    file = (pictures / "wide.jpg").read_bytes()
    text = base64.b64encode(file)
    raw, *others = worker(SMALL).answers(
        file,
        wire.Form(data=file, note=b"unused"),
        wire.Form(data=b"", body=file),
        wire.Form(x=file, note=b"unused"),
        wire.Form(photo=file),
        text,
        text.rstrip(b"="),
        b"\xef\xbb\xbf" + base64.encodebytes(file).replace(b"\n", b"\r\n"),
        b"data:image/jpeg;base64," + text,
        text.decode(),
        {"image": text.decode()},
        wire.Form(data=text),
    )
    assert np.shape(raw) == (4, 6, 3)
    assert others == [raw] * 11


def test_tensors_pass_untouched(worker):
    w = worker({"mean": 9, "resize": 8}, models.identity("float", "N, 3, H, W"))
    x = np.arange(3.0).reshape(1, 3, 1, 1)
    assert w.answers(x.tolist(), {"x": x.tolist()}, models.npy(x)) == [x.tolist()] * 3
    tensor = {"name": "x", "datatype": "FP32", "shape": [1, 3, 1, 1], "data": [0, 1, 2]}
    assert w.batch({"inputs": [tensor]}, kind=1)[0].json()["outputs"] == [{**tensor, "name": "y"}]


@pytest.mark.parametrize(
    "name", ["tall.jpg", "progressive.jpg", "wide.png", "interlaced.png", "lossy.webp"]
)
def test_a_file_cut_short_fails_alone_even_below_the_crop(worker, pictures, name):
    file = (pictures / name).read_bytes()
    cuts = [file[:size] for size in (20, len(file) // 2, len(file) - 100)]
    *refused, whole = worker({"crop": 2, "layout": "nhwc"}).batch(*cuts, file)
    assert [(r.outcome, r.text.split(": ")[1]) for r in refused] == [
        (wire.BAD_INPUT, "the file is cut short")
    ] * 3
    assert whole.outcome == wire.OK


def test_damaged_files_are_each_answered(worker, pictures):
    w = worker({"resize": 8, "crop": 4, "layout": "nhwc", "max_pixels": 1_000_000})
    random = np.random.default_rng(0)
    for name in ["tall.jpg", "progressive.jpg", "cmyk.jpg", "palette.png", "alpha.webp"]:
        files = np.tile(np.fromfile(pictures / name, np.uint8), (100, 1))
        for file in files:
            file[random.integers(0, random.choice([700, len(file)]), 4)] = random.integers(256)
        outcomes = {r.outcome for r in w.batch(*map(bytes, files))}
        assert {wire.BAD_INPUT} <= outcomes <= {wire.OK, wire.BAD_INPUT}


def claiming(pictures, name, width, height):
    """A small file whose header gives another size."""
    file = bytearray((pictures / name).read_bytes())
    if name.endswith(".jpg"):
        struct.pack_into(">HH", file, file.index(b"\xff\xc0") + 5, height, width)
    elif name.endswith(".webp"):
        struct.pack_into("<HH", file, 26, width, height)
    else:
        struct.pack_into(">II", file, 16, width, height)
        struct.pack_into(">I", file, 29, zlib.crc32(file[12:29]))
    return bytes(file)


@pytest.mark.parametrize("name", ["wide.jpg", "interlaced.png", "lossy.webp"])
def test_the_pixel_limit_is_checked_from_the_header(worker, pictures, name):
    (result,) = worker(SMALL).batch(claiming(pictures, name, 16000, 12000))
    assert result.outcome == wire.BAD_INPUT
    assert "it is 16000 x 12000 pixels, over the limit of 178956970" in result.text


def test_the_pixel_limit_can_be_set_or_lifted(worker, pictures):
    file = (pictures / "wide.jpg").read_bytes()
    assert worker({**SMALL, "max_pixels": 203 * 117}).batch(file)[0].outcome == wire.OK
    assert "limit of 23750" in worker({**SMALL, "max_pixels": 23750}).batch(file)[0].text
    lifted = worker(SMALL, settings={"limit_max_image_pixels": False})
    large, long = (claiming(pictures, "wide.png", *size) for size in [(16000, 12000), (70000, 1)])
    assert "limit" not in lifted.batch(large)[0].text
    assert "a side may have 1 to 65535" in lifted.batch(long)[0].text


def test_a_strip_is_not_resized_to_gigabytes(worker, pictures):
    (result,) = worker({"resize": 4096}).batch((pictures / "strip.jpg").read_bytes())
    assert result.outcome == wire.BAD_INPUT
    assert "would reach the model as 327680 x 4096 pixels" in result.text


def test_endless_scans_are_refused(worker, pictures):
    file = (pictures / "progressive.jpg").read_bytes()
    scan = file[file.rindex(b"\xff\xda") :][:12]
    assert "more than 500 scans" in worker(SMALL).batch(file[:-2] + scan * 500 + file[-2:])[0].text


def test_what_is_no_image_is_told_so(worker, pictures):
    w = worker({}, models.identity("float", "N, 3, 8, 8"))
    for body, message in [
        (b"hello, world", "the 12 bytes of input are no JPEG, PNG or WebP image"),
        (b"", "the request has no input"),
        (wire.Form(a=b"1", b=b"2"), "the request has no input"),
        (b'{"a": ', "neither an image nor JSON"),
        ((pictures / "foreign.gif").read_bytes(), "is a GIF file; send JPEG, PNG or WebP"),
        ((pictures / "wide.png").read_bytes(), "8, 8], but this image gives [1, 3, 117, 203]"),
    ]:
        (result,) = w.batch(body)
        assert (result.outcome, message in result.text) == (wire.BAD_INPUT, True), result.text


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (["resize"], "preprocess in the model's YAML must be the word imagenet, or a mapping"),
        ({"rezise": 8}, "has no key 'rezise'; its keys are resize, "),
        ({"resize": "8"}, "preprocess.resize in the model's YAML must be a size or [height, w"),
        ({"crop": [8, 0]}, "in pixels from 1 to 16384, but is [8, 0]"),
        ({"color": "cmyk"}, 'must be one of rgb, bgr, grey, gray, but is "cmyk"'),
        ({"mean": [1, 2]}, "must be a number, or a list of 3"),
        ({"std": [1, 0, 1]}, "preprocess.std in the model's YAML must be other than 0"),
        ({"rescale": 255}, "must be true or false"),
        ({"max_pixels": 0}, "must be a whole number from 1 to"),
        ({"crop": 9}, "must be UINT8 [-1, 3, 8, 8], but preprocess gives [1, 3, 9, 9]"),
        ({"layout": "nhwc", "crop": 8}, "preprocess gives [1, 8, 8, 3]"),
        ({"rescale": True}, "is UINT8, but preprocess turns the level 1 into 0.00392157"),
    ],
)
def test_a_slip_in_the_yaml_fails_the_load(worker, steps, message):
    w = worker(steps, models.identity("uint8", "N, 3, 8, 8"))
    assert list(w.loaded) == ["message"]
    assert message in w.loaded["message"]


def test_a_model_with_two_inputs_is_refused(worker):
    message = worker({}, models.SUM_AND_DIFFERENCE).loaded["message"]
    assert "needs a model with one input; the model's inputs: 'a'" in message


def test_only_workers_that_take_images_load_the_decoders(worker):
    def has_libjpeg(w):
        return any("libjpeg" in each.path for each in psutil.Process(w.process.pid).memory_maps())

    assert (has_libjpeg(worker(None)), has_libjpeg(worker({}))) == (False, True)


def test_a_served_folder_classifies_uploads(serve, tmp_path, pictures):
    folder = write_model(
        tmp_path / "colours",
        None,
        config="preprocess: imagenet\npostprocess:\n  argmax: true\n",
        files={"index_to_name.json": json.dumps(list("abcdefgh"))},
        serializedFile="model.onnx",
    )
    models.write_onnx(folder / "model.onnx", models.COLOURS)
    server = serve(folder)
    file = (pictures / "tall.jpg").read_bytes()
    scores = np.load(pictures / "imagenet.npz")["tall.jpg"].mean((1, 2)) @ models.MIXES
    as_curl = {"Content-Type": "application/x-www-form-urlencoded"}
    for options in [
        {"body": file},
        {"body": file, "headers": as_curl},
        {"body": base64.b64encode(file), "headers": as_curl},
        models.multipart(data=file),
    ]:
        assert server.predict("colours", **options).json() == "abcdefgh"[scores.argmax()]
    assert server.predict("colours", body=file[:500]).status == 400
    assert "is ignored" not in server.log and "did you mean" not in server.log
