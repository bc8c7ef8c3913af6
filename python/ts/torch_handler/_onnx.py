"""An ONNX Runtime session as a handler's model, with NumPy and without torch."""

from __future__ import annotations

import os
import sys
from typing import Any

from ts.torch_handler import _rows
from ts.utils.modules import require
from ts.utils.util import InvalidRequest

# NumPy's name of an element type, where it is not ONNX's.
_DTYPES = {"float": "float32", "double": "float64", "string": "object"}
# For each kind of NumPy type, the kinds that JSON may hold for it, and those in words.
_ACCEPTED = {
    "f": ("iuf", "numbers"),
    "i": ("iuf", "integers"),
    "u": ("iuf", "integers"),
    "b": ("biu", "booleans"),
    "O": ("U", "strings"),
}


class Request:
    """The inputs of one request. `unbatched`: they all came without their first dimension."""

    def __init__(self, feed: dict[str, Any], unbatched: bool) -> None:
        self.feed = feed
        self.unbatched = unbatched


def open_session(path: str, map_location: object) -> Any:
    """`map_location` is "cpu", "cuda" or "cuda:N"."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    ort = require("onnxruntime", os.path.basename(path))
    providers: list[Any] = ["CPUExecutionProvider"]
    kind, _, number = str(map_location).partition(":")
    if kind == "cuda":
        # Where it is missing, ONNX Runtime says so and takes the next.
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": int(number or 0)}))
    options = ort.SessionOptions()
    threads = os.environ.get("OMP_NUM_THREADS", "")  # the worker's share of the CPUs
    options.intra_op_num_threads = int(threads) if threads.isdecimal() else os.cpu_count() or 0
    return ort.InferenceSession(path, sess_options=options, providers=providers)


def read_request(session: Any, row: Any) -> Request:
    """JSON: the one input, or an object of inputs by name. A form may have a field for each."""
    ports = session.get_inputs()
    names = [port.name for port in ports]
    if isinstance(row, dict) and names not in (["data"], ["body"]) and set(names) <= set(row):
        value: Any = {port.name: _parsed_field(port, row[port.name]) for port in ports}
    elif len(ports) == 1:
        value = _parsed_field(ports[0], _rows.value_of(row))
    else:
        value = _rows.parsed(_rows.value_of(row))
    if not isinstance(value, dict) and len(ports) == 1:
        value = {names[0]: value}
    if not (isinstance(value, dict) and set(value) == set(names)):
        raise InvalidRequest(f"The input must be a JSON object with the keys {', '.join(names)}")

    feed, unbatched = {}, True
    for port in ports:
        array = _to_array(port, value[port.name])
        feed[port.name] = _fit_shape(port, array)
        unbatched = unbatched and feed[port.name].ndim > array.ndim
    return Request(feed, unbatched)


def _parsed_field(port: Any, value: Any) -> Any:
    is_the_text = isinstance(value, str) and port.type == "tensor(string)"
    return value if is_the_text else _rows.parsed(value)


def _dtype(port: Any) -> Any:
    import numpy as np

    kind, _, element = port.type.rstrip(")").partition("(")
    if kind != "tensor":
        raise TypeError(f"input '{port.name}' is a {port.type}; override preprocess and inference")
    return np.dtype(_DTYPES.get(element, element))


def _to_array(port: Any, value: Any) -> Any:
    import numpy as np

    dtype = _dtype(port)
    kinds, wanted = _ACCEPTED[dtype.kind]
    refusal = f"Input '{port.name}' must hold {wanted} that fit {port.type}, in even lists"
    try:
        given = np.asarray(value)
    except ValueError as error:
        raise InvalidRequest(refusal) from error
    if given.size and given.dtype.kind not in kinds:
        raise InvalidRequest(refusal)
    with np.errstate(all="ignore"):
        array = given.astype(dtype)
    kept = np.isinf(array) == np.isinf(given) if dtype.kind == "f" else array == given
    if not np.all(kept):
        raise InvalidRequest(refusal)
    return array


def _fit_shape(port: Any, array: Any) -> Any:
    wanted = [size if isinstance(size, int) else -1 for size in port.shape]
    if not wanted:
        return array  # ONNX Runtime shows a scalar and a tensor of unknown rank alike
    fitted = array[None] if array.ndim == len(wanted) - 1 else array
    if fitted.ndim != len(wanted) or any(w not in (-1, n) for w, n in zip(wanted, fitted.shape)):
        raise InvalidRequest(
            f"Input '{port.name}' must have the shape {wanted}, but it has {list(array.shape)}"
        )
    return fitted


def infer(session: Any, data: Any) -> Any:
    """For a list of Requests, an answer to each; otherwise the outputs of one run.

    `data` is then the one input, a tuple of inputs in the model's order, or a dict by name. One
    output comes as it is, and several in a dict. Tensors in give tensors out.
    """
    if isinstance(data, list) and data and isinstance(data[0], Request):
        # One run each: a file does not say whether its rows are independent of each other.
        return [_answer(session, request) for request in data]

    import numpy as np

    ports = session.get_inputs()
    if not hasattr(data, "keys"):
        data = dict(zip((p.name for p in ports), data if isinstance(data, tuple) else [data]))
    torch: Any = sys.modules.get("torch")
    feed, tensors = {}, False
    for port in ports:
        if port.name not in data:
            raise ValueError(f"preprocess gave nothing for the model's input '{port.name}'")
        value = data[port.name]
        if torch is not None and isinstance(value, torch.Tensor):
            value, tensors = value.detach().cpu().numpy(), True
        feed[port.name] = np.asarray(value, _dtype(port))
    outputs = _run_batch(session, feed)
    if tensors:
        outputs = [torch.from_numpy(o) if _is_numeric(o) else o for o in outputs]
    return _by_name(session, outputs)


def _is_numeric(output: Any) -> bool:
    return hasattr(output, "dtype") and output.dtype.kind != "O"


def _run_batch(session: Any, feed: dict[str, Any]) -> list[Any]:
    """A model that was exported for one row, as most are unless told otherwise, runs row by row."""
    import numpy as np

    if all(port.shape[:1] == [1] for port in session.get_inputs()):
        count = min(map(len, feed.values()), default=0)
        if count > 1:
            rows = ({name: v[at : at + 1] for name, v in feed.items()} for at in range(count))
            runs = [session.run(None, row) for row in rows]
            return [np.concatenate(parts) for parts in zip(*runs)]
    return list(session.run(None, feed))


def _answer(session: Any, request: Request) -> Any:
    import onnxruntime

    try:
        outputs = session.run(None, request.feed)
    except onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument as error:
        return InvalidRequest(f"The model refused the input: {error}")
    if request.unbatched:
        outputs = [_without_batch(output, alone=len(outputs) == 1) for output in outputs]
    return _by_name(session, outputs)


def _without_batch(output: Any, alone: bool) -> Any:
    shape = getattr(output, "shape", None)
    if shape is None:  # a sequence, such as scikit-learn's maps of probabilities
        return output[0] if len(output) == 1 and not alone else output
    return output[0] if shape[:1] == (1,) and (len(shape) > 1 or not alone) else output


def _by_name(session: Any, outputs: list[Any]) -> Any:
    if len(outputs) == 1:
        return outputs[0]
    return {port.name: output for port, output in zip(session.get_outputs(), outputs)}


def to_answers(outputs: Any) -> Any:
    """From what `infer` gave to a JSON value for each request."""
    if isinstance(outputs, dict):
        columns = [_plain(column) for column in outputs.values()]
        return [dict(zip(outputs, row)) for row in zip(*columns)]
    return _plain(outputs)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value
