"""The built-in image and text handlers on tiny torch models, against plain torch's answers.

Importing torch takes seconds, so each test gets as much as it can from one worker.
"""

import base64

import numpy as np
import pytest
from harness import python_of
from zoo import BATCHED, assert_close, assert_refused, batch, expected, form, load, made, pack

pytestmark = pytest.mark.timeout(300)
LABELS = ["index_to_name.json"]


@pytest.fixture(
    params=["models", *(pytest.param(env, marks=pytest.mark.full) for env in ("oldest", "newest"))]
)
def env(request):
    return request.param


@pytest.fixture
def tiny(env):
    # The newest torch cannot write TorchScript, and the oldest cannot read a later one's files.
    return made("tiny", "oldest" if env == "oldest" else "models")


@pytest.fixture
def serving(start, store, env, tiny):
    """Serves the eager model `net`, or the files that `options` name, as the model "m"."""

    def run(handler, net=None, extras=(), properties="", **options):
        if net:
            options.update(modelFile=f"{net}.py", serializedFile=f"{net}.pth")
        pack(store, "m", tiny, [*LABELS, *extras], handler=handler, **options)
        server = start(config=properties, env={"TORCHD_PYTHON": python_of(env)})
        load(server, "m")
        return server

    return run


def test_image_classifier_takes_any_image_and_refuses_a_bad_one_alone(serving, tiny):
    server = serving("image_classifier", serializedFile="classifier.pt", config=BATCHED)
    wanted = expected(tiny)["classifier"]
    wanted["grey16.png"] = wanted["grey.png"]
    for names in (list(wanted)[:4], list(wanted)[4:]):
        replies = batch(server, "m", *((tiny / name).read_bytes() for name in names))
        assert_close([reply.json() for reply in replies], [wanted[name] for name in names])

    jpeg = (tiny / "rgb.jpg").read_bytes()
    as_text, pixels = base64.b64encode(jpeg).decode(), np.ones((3, 32, 32)).tolist()
    junk, good, cut, raw = batch(server, "m", b"junk", as_text, jpeg[:2000], pixels)
    assert_refused(junk, "The 4 bytes of input are no image")
    assert_refused(cut, "cannot be decoded: image file is truncated")
    assert_close([good.json(), raw.json()], [wanted["rgb.jpg"], expected(tiny)["ones"]])

    huge, strip = ((tiny / name).read_bytes() for name in ("huge.png", "strip.png"))
    causes = ["limit_max_image_pixels=false", "1 x 20000 would be resized", "no input", "even JSON"]
    for pair in zip(batch(server, "m", huge, strip, b"", [[1], 2]), causes, strict=True):
        assert_refused(*pair)


@pytest.mark.full
def test_an_image_is_explained_for_its_target(serving, tiny):
    server = serving("image_classifier", "classifier")
    jpeg = (tiny / "rgb.jpg").read_bytes()
    for target, options in [(0, {"body": jpeg}), (3, form(data=jpeg, target=b"3"))]:
        shares = np.array(server.infer("POST", "/explanations/m", **options).json())
        assert shares.shape == (3, 224, 224)
        assert shares.sum() == pytest.approx(expected(tiny)["gain"][target], rel=0.02)
    reply = server.infer("POST", "/explanations/m", **form(data=jpeg, target=b"dog"))
    assert_refused(reply, "'target' must be the number of a class")


SUBCLASS = """
from PIL import Image
from torchvision import transforms
from ts.torch_handler.image_classifier import ImageClassifier

class Handler(ImageClassifier):
    image_processing = transforms.ToTensor()

    def postprocess(self, data):
        for idx in range(len(data)):
            self.context.set_response_header(idx, "x-answered", self.context.get_request_id(idx))
        return super().postprocess(data)

    def describe_handle(self):
        steps = [type(step).__name__ for step in ImageClassifier.image_processing.transforms]
        return {"steps": steps, "limit": Image.MAX_IMAGE_PIXELS}
"""


@pytest.mark.full
def test_a_subclass_gets_grey_images_as_they_are_and_its_own_requests_headers(serving, tiny):
    properties = "limit_max_image_pixels=false"
    server = serving("handler.py", "grey", source=SUBCLASS, config=BATCHED, properties=properties)
    grey = (tiny / "grey.png").read_bytes()
    bad, *others = batch(server, "m", b"junk", grey, np.ones((1, 9, 9)).tolist(), grey)
    assert_refused(bad, "no image")
    assert_close(others[0].json(), expected(tiny)["grey"])
    for reply in others:
        assert reply.headers["x-answered"] == reply.headers["x-request-id"]
    described = server.manage("GET", "/models/m?customized=true").json()[0]["customizedMetadata"]
    steps = ["Resize", "CenterCrop", "ToTensor", "Normalize"]
    assert described == {"steps": steps, "limit": None}


def test_image_segmenter_gives_each_pixels_class_and_probability(serving, tiny):
    reply = serving("image_segmenter", "segmenter").predict("m", (tiny / "rgb.jpg").read_bytes())
    assert_close(reply.json(), expected(tiny)["segmenter"])


def test_object_detector_takes_a_batch_of_mixed_sizes(serving, tiny):
    server = serving("object_detector", "detector", config=BATCHED)
    wanted = expected(tiny)["detector"]
    assert len(wanted["rgb.jpg"]) == 2
    for names in (["rgb.jpg"] * 4, ["rgb.jpg", "grey.png", "rgba.png", "cmyk.jpg"]):
        replies = batch(server, "m", *((tiny / name).read_bytes() for name in names))
        assert_close([reply.json() for reply in replies], [wanted[name] for name in names])


def test_text_classifier_answers_each_request_of_a_batch(serving, tiny):
    server = serving("text_classifier", "words", ["source_vocab.pt"], config=BATCHED)
    wanted = expected(tiny)["words"]
    *replies, bad = batch(server, "m", *(text.encode() for text in wanted), b"caf\xe9")
    assert_close([reply.json() for reply in replies], list(wanted.values()))
    assert_refused(bad, "must be in UTF-8")
    good, empty, number = batch(server, "m", "like cats", "<p>?</p>", 7)
    assert_close(good.json(), wanted["like cats"])
    assert_refused(empty, "no word")
    assert_refused(number, "must be text, not int")

    explained = server.infer("POST", "/explanations/m", b"Like cats!").json()
    assert explained["words"] == ["like", "cats"]
    assert sum(explained["importances"][0]) == pytest.approx(1)
