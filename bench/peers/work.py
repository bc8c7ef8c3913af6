"""What every peer runs in its workers: from a batch of request bodies to their answers."""

# The environment that checks types has none of these.
# mypy: disable-error-code="import-not-found"

import io
import os
from collections.abc import Callable, Sequence
from typing import Any

Work = Callable[[Sequence[bytes]], list[bytes]]


def load() -> Work:
    """An echo imports nothing, so that a peer's start and memory are its own."""
    kind = os.environ["BENCH_WORK"]
    if kind == "echo":
        return list
    model = _Model(os.environ["BENCH_MODEL"])
    return {"json": model.from_json, "npy": model.from_npy, "jpeg": model.from_jpeg}[kind]


class _Model:
    def __init__(self, path: str) -> None:
        import numpy
        import onnxruntime
        import orjson
        from PIL import Image

        self._numpy, self._orjson, self._image = numpy, orjson, Image
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(path, options)
        types = {"tensor(float)": numpy.float32, "tensor(int64)": numpy.int64}
        self._inputs = {port.name: types[port.type] for port in self._session.get_inputs()}
        self._first = next(iter(self._inputs))
        self._outputs = [port.name for port in self._session.get_outputs()]
        deviations = numpy.array([0.229, 0.224, 0.225], numpy.float32).reshape(3, 1, 1)
        self._scale = 1 / (255 * deviations)
        self._shift = (
            numpy.array([0.485, 0.456, 0.406], numpy.float32).reshape(3, 1, 1) / deviations
        )

    def from_json(self, bodies: Sequence[bytes]) -> list[bytes]:
        """Each body has one row, and the batch is one call of the model."""
        documents = [self._orjson.loads(body) for body in bodies]
        if len(self._inputs) == 1:
            rows = {self._first: [document[0] for document in documents]}
        else:
            rows = {name: [document[name][0] for document in documents] for name in self._inputs}
        feeds = {name: self._numpy.array(rows[name], kind) for name, kind in self._inputs.items()}
        return self._answers(feeds, len(bodies))

    def from_npy(self, bodies: Sequence[bytes]) -> list[bytes]:
        [body] = bodies
        return self._answers({self._first: self._numpy.load(io.BytesIO(body))}, 1)

    def from_jpeg(self, bodies: Sequence[bytes]) -> list[bytes]:
        """The five likeliest classes, with the pixels that torchvision's transforms would give."""
        numpy, [body] = self._numpy, bodies
        photo = self._image.open(io.BytesIO(body))
        width = int(256 * photo.width / photo.height)
        left = round((width - 224) / 2)
        # Only the part that the crop keeps is resized.
        across, down = photo.width / width, photo.height / 256
        box = left * across, 16 * down, (left + 224) * across, 240 * down
        crop = photo.resize((224, 224), self._image.BILINEAR, box)
        pixels = numpy.asarray(crop).transpose(2, 0, 1) * self._scale - self._shift
        scores = self._session.run(None, {self._first: pixels[None]})[0][0]
        odds = numpy.exp(scores - scores.max())
        odds /= odds.sum()
        return [self._orjson.dumps({str(i): float(odds[i]) for i in (-odds).argsort()[:5]})]

    def _answers(self, feeds: dict[str, Any], count: int) -> list[bytes]:
        values = self._session.run(self._outputs, feeds)
        dumps, arrays = self._orjson.dumps, self._orjson.OPT_SERIALIZE_NUMPY
        if len(values) == 1:
            return [dumps(values[0][i : i + 1], None, arrays) for i in range(count)]
        named = list(zip(self._outputs, values, strict=True))
        return [dumps({n: v[i : i + 1] for n, v in named}, None, arrays) for i in range(count)]
