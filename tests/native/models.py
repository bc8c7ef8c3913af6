"""Small ONNX models, written in ONNX's text syntax, and ways to send them tensors."""

import io

import numpy as np
import onnx
import onnx.parser
from harness import ROOT

DIGITS = ROOT / "examples/digits"

DOUBLE = "(float[N, 3] x) => (float[N, 3] y) { y = Add(x, x) }"
ROW_SUMS = """(float[N, T] x) => (float[N] y) {
    axes = Constant<value_ints = [1]>()
    y = ReduceSum<keepdims = 0>(x, axes)
}"""
SUM_AND_DIFFERENCE = """(float[N, T] a, float[N, T] b)
=> (float[N, T] sum, float[N, T] difference) {
    sum = Add(a, b)
    difference = Sub(a, b)
}"""
LOOKUP = """(int64[N] ids) => (float[N] y) {
    table = Constant<value_floats = [10.0, 11.0, 12.0, 13.0]>()
    y = Gather(table, ids)
}"""
# Eight classes, each a mix of the image's mean colours.
MIXES = np.array(
    [[1, 0, 0, 1, -1, 2, 0, 3], [0, 1, 0, 1, 2, -1, -2, 1], [0, 0, 1, -1, 0, 1, 3, -2]]
)
COLOURS = f"""(float[N, 3, H, W] image) => (float[N, 8] scores) {{
    mixes = Constant<value = float[3, 8] {{{", ".join(map(str, MIXES.flat))}}}>()
    means = ReduceMean<axes = [2, 3], keepdims = 0>(image)
    scores = MatMul(means, mixes)
}}"""


def softmax(scores):
    powers = np.exp(scores - np.max(scores, axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def identity(element, shape="N"):
    return f"({element}[{shape}] x) => ({element}[{shape}] y) {{ y = Identity(x) }}"


def write_onnx(path, graph):
    header = '<ir_version: 8, opset_import: ["" : 17]> graph '
    onnx.save(onnx.parser.parse_model(header + graph), path)
    return path


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), version)
    return file.getvalue()


def multipart(**parts):
    """The options of a request that sends each part as a file."""
    body = b"".join(
        f'--edge\r\nContent-Disposition: form-data; name="{name}"; filename="f"\r\n\r\n'.encode()
        + data
        + b"\r\n"
        for name, data in parts.items()
    )
    headers = {"Content-Type": "multipart/form-data; boundary=edge"}
    return {"body": body + b"--edge--\r\n", "headers": headers}
