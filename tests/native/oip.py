"""Models and samples for the Open Inference Protocol, over any transport."""

import gc
import json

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
    gc.collect(1)  # the error's frames hold the client, which no other thread may finalize
    return refusal


# Handlers. Each is the source of a handler.py, for `write_model`.

# Gives each input TYPE_in back as TYPE_out. It needs EVERY_TYPE_YAML, and fields or arrays.
EVERY_TYPE = """
def handle(rows, context):
    return rows and [{k.replace("_in", "_out"): v for k, v in row["body"].items()} for row in rows]
"""
EVERY_TYPE_YAML = "oip:\n" + "".join(
    f"  {side}puts:\n"
    + "".join(f"  - {{name: {name}_{side}, datatype: {name}, shape: [-1, 2]}}\n" for name in TYPES)
    for side in ("in", "out")
)

# The same, as one written for TorchServe would do it: it reads and writes the protocol's JSON.
READS_DOCUMENT = """
import json

def answer(body):
    request = body if isinstance(body, dict) else json.loads(body)
    outputs = [{**each, "name": each["name"].replace("_in", "_out")} for each in request["inputs"]]
    return json.dumps({"model_name": "own", "outputs": outputs})

def handle(rows, context):
    return rows and [answer(row.get("data") or row.get("body")) for row in rows]
"""

# For the envelope kservev2: an output for each input, with its data.
IN_ENVELOPE = """
def handle(rows, context):
    return rows and [row["data"] for row in rows]
"""

# Streams the words of its one BYTES input, each as an answer of its own, and ends with "end".
STREAMS = """
from ts.handler_utils.utils import send_intermediate_predict_response

def handle(rows, context):
    for word in rows[0]["body"].split() if rows else ():
        send_intermediate_predict_response([word], context.request_ids, "", 200, context)
    return ["end"]
"""

# With sequenceBatching: sums its one input over each sequence, as the output `sum`.
SUMS = """
sums = {}

def add(row, index, context):
    name = context.get_sequence_id(index)
    if context.get_request_header(index, context.header_key_sequence_start):
        sums[name] = 0
    sums[name] += sum(row["body"])
    ends = bool(context.get_request_header(index, context.header_key_sequence_end))
    return {"sum": [sums[name]], "id": name, "ends": ends}

def handle(rows, context):
    return rows and [add(row, index, context) for index, row in enumerate(rows)]
"""

# Answers with what its input `code` evaluates to.
EVALUATES = """
def handle(rows, context):
    scope = {"context": context, "rows": rows, "imp": __import__}
    return rows and [eval(bytes(row["code"]), {**scope, "row": row}) for row in rows]
"""


def text(name, value, binary=True):
    return tensor(name, "BYTES", np.array([value], object), binary)


def every_type_comes_back(client, binary_in, binary_out):
    """Asks model `m`, which is one of those that give each TYPE_in back as TYPE_out."""
    # This client has BF16 only as binary data.
    inputs = [tensor(f"{t}_in", t, a, binary_in or t == "BF16") for t, (_, a) in TYPES.items()]
    outputs = [triton.InferRequestedOutput(f"{t}_out", binary_out or t == "BF16") for t in TYPES]
    result = client.infer("m", inputs, outputs=outputs)
    for name, (_, sent) in TYPES.items():
        got = result.as_numpy(f"{name}_out").ravel().tolist()
        assert [x.decode() if isinstance(x, bytes) else x for x in got] == sent.ravel().tolist()
        output = result.get_output(f"{name}_out")
        assert (output["datatype"], output["shape"]) == (name, [2, 2])
        assert ("data" not in output) == (binary_out or name == "BF16")


def binary_request(inputs, binary=b"", **fields):
    """The options of a request, made by hand, in the form that the gRPC front makes."""
    head = json.dumps({"inputs": inputs, **fields}).encode()
    return {"body": head + binary, "headers": {LENGTH: str(len(head))}}
