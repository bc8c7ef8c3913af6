"""Models and samples for the Open Inference Protocol, over any transport."""

import gc

import ml_dtypes
import numpy as np
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, triton_to_np_dtype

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


def for_client(datatype, array):
    """Older releases of tritonclient take and give BF16 as float32."""
    return array.astype(triton_to_np_dtype(datatype)) if datatype == "BF16" else array


def tensor(name, datatype, array, binary=True):
    array = for_client(datatype, array)
    return triton.InferInput(name, array.shape, datatype).set_data_from_numpy(array, binary)


def refusal_of(call, *args, **options):
    """Its status and message."""
    try:
        call(*args, **options)
    except InferenceServerException as error:
        refusal = int(error.status()), error.message()
    else:
        raise AssertionError("the call was not refused")
    gc.collect()  # the error's frames hold the client, which no other thread may finalize
    return refusal
