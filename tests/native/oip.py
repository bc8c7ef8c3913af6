"""Models and samples for the Open Inference Protocol, over any transport."""

import ml_dtypes
import numpy as np
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException

LENGTH = "Inference-Header-Content-Length"


def extremes(dtype):
    limits = np.iinfo(dtype) if np.issubdtype(dtype, np.integer) else ml_dtypes.finfo(dtype)
    return np.array([[limits.min, 0], [1, limits.max]], dtype)


# The protocol's name for each type: ONNX's, and a sample.
TYPES = {
    **{f"INT{n}": (f"int{n}", extremes(f"int{n}")) for n in (8, 16, 32, 64)},
    **{f"UINT{n}": (f"uint{n}", extremes(f"uint{n}")) for n in (8, 16, 32, 64)},
    "BOOL": ("bool", np.array([[True, False], [False, True]])),
    "FP16": ("float16", extremes(np.float16)),
    "BF16": ("bfloat16", extremes(ml_dtypes.bfloat16)),
    "FP32": ("float", extremes(np.float32)),
    "FP64": ("double", extremes(np.float64)),
    "BYTES": ("string", np.array([["", "é"], ['"', "long " * 50]], object)),
}


def _every_type_graph():
    inputs = ", ".join(f"{onnx}[N, 2] {name}_in" for name, (onnx, _) in TYPES.items())
    nodes = " ".join(f"{name}_out = Identity({name}_in)" for name in TYPES)
    return f"({inputs}) => ({inputs.replace('_in', '_out')}) {{ {nodes} }}"


# For `models.write_onnx`: gives each input TYPE_in back as TYPE_out.
EVERY_TYPE_GRAPH = _every_type_graph()


def client_of(server, port_offset=0):
    return triton.InferenceServerClient(f"127.0.0.1:{server.port + port_offset}")


def tensor(name, datatype, array, binary=True):
    return triton.InferInput(name, array.shape, datatype).set_data_from_numpy(array, binary)


def refusal_of(call, *args, **options):
    """Its status and message. pytest.raises would keep the client until any thread collects it."""
    try:
        call(*args, **options)
    except InferenceServerException as refusal:
        return int(refusal.status()), refusal.message()
    raise AssertionError("the call was not refused")
