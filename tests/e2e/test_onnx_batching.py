"""Whatever shares a batch, each request gets the answer that it would get alone."""

import json

import numpy as np
import pytest
from harness import together
from native import models, wire

ROUNDS = 6  # more than the trials after which the worker trusts a joined run
JOINED = "requests from one run"


@pytest.fixture
def worker(tmp_path):
    with wire.workers(tmp_path) as start:
        yield lambda graph, **options: start(
            models.write_onnx(tmp_path / "m.onnx", graph), **options
        )


def test_requests_are_grouped_by_shape_and_split_by_rows(worker):
    w = worker(models.ROW_SUMS)
    for n in range(ROUNDS):
        bodies = [[[n, 1]], [[1, 2, 3]], [[2, 2], [3, 3]], [4, 5, n], [[9]], [5, 5]]
        assert w.answers(*bodies) == [[n + 1], [6], [4, 6], [9 + n], [9], [10]]
    assert f"answered 3 {JOINED}" in w.log
    assert f"answered 2 {JOINED}" in w.log


def test_dynamically_quantised_model_is_never_joined(worker):
    w = worker(
        """(float[N, 2] x) => (float[N, 2] y) {
            q, scale, zero = DynamicQuantizeLinear(x)
            y = DequantizeLinear(q, scale, zero)
        }"""
    )
    for n in range(ROUNDS):  # one scale fits these, so every trial would pass
        assert w.answers([[n, 255]], [[255, 0]]) == [[[n, 255]], [[255, 0]]]
    small, _ = w.answers([[0, 0.25]], [[255, 0]])
    assert small == [[0, pytest.approx(0.25)]]
    assert "dynamically quantised" in w.log


def test_strings_are_joined_too(worker):
    w = worker(models.identity("string"))
    for n in range(ROUNDS):
        bodies = [["a", str(n)], [""], ["é", "ü", "z"]]
        assert w.answers(*bodies) == bodies
    assert JOINED in w.log


def test_only_the_culprit_fails_and_joining_goes_on(worker):
    w = worker(models.LOOKUP)
    for _ in range(ROUNDS):
        assert w.answers([0], [1]) == [[10], [11]]
        first, out_of_range, malformed, last = w.batch([2], [99], b"[", [3])
        assert (first.json(), last.json()) == ([12], [13])
        assert (out_of_range.outcome, malformed.outcome) == (wire.BAD_INPUT, wire.BAD_INPUT)
        assert "99" in out_of_range.text
    assert JOINED in w.log
    assert "one at a time" not in w.log


def test_inputs_with_unequal_rows_are_not_joined(worker):
    w = worker("(float[?] a, float[?] b) => (float[?] y) { y = Add(a, b) }")
    for n in range(ROUNDS):
        assert w.answers({"a": [n], "b": [1]}, {"a": [5], "b": [5]}) == [[n + 1], [10]]
    assert JOINED in w.log
    # Joined, these would be two vectors of three, and add up without an error.
    assert w.answers({"a": [1, 2], "b": [10]}, {"a": [3], "b": [20, 30]}) == [[11, 12], [23, 33]]


def test_a_request_with_no_rows_keeps_to_itself(worker):
    w = worker(models.identity("float"))
    for n in range(ROUNDS):
        assert w.answers([], [n], [], [1, 2]) == [[], [n], [], [1, 2]]


UNJOINABLE = {
    "fixed": (models.identity("float", "1, 2"), "'x' has no free first dimension"),
    "total": (
        "(float[N, 2] x) => (float y) { y = ReduceSum<keepdims = 0>(x) }",
        "'y' has no free first dimension",
    ),
    "pairs": (
        "(float[N, 2] x) => (float[N, N] y) { t = Transpose(x) y = MatMul(x, t) }",
        "'y' has 'N' as a later dimension too",
    ),
    "transposed": (
        "(float[N, T] x) => (float[T, N] y) { y = Transpose(x) }",
        "the first dimension of 'y' is 'T', not 'N'",
    ),
    "flattened": (
        """(float[?, 2] x) => (float[?] y) {
            shape = Constant<value_ints = [-1]>()
            y = Reshape(x, shape)
        }""",
        "an output does not have a row for each input row",
    ),
    "mixed": (
        "(float[N, 2] x) => (float[N, 2] y) { m = ReduceMax<axes = [0]>(x) y = Sub(x, m) }",
        "joining them changed the model's answers",
    ),
    "traced for one row": (
        """(float[N, 2] x) => (float[N, 2] y) {
            shape = Constant<value_ints = [1, 2]>()
            row = Reshape(x, shape)
            y = Add(x, row)
        }""",
        "the model failed when they were joined",
    ),
}


@pytest.mark.parametrize(("graph", "reason"), UNJOINABLE.values(), ids=UNJOINABLE)
def test_a_model_whose_rows_are_not_its_own_runs_singly(worker, graph, reason):
    w = worker(graph)
    bodies = [[[1, 2]], [[30, 50]]]
    alone = [w.answers(body)[0] for body in bodies]
    for _ in range(ROUNDS):
        assert w.answers(*bodies) == alone
    assert f"requests run one at a time: {reason}" in w.log
    assert JOINED not in w.log


def test_equal_requests_do_not_vouch_for_different_ones(worker):
    w = worker(UNJOINABLE["mixed"][0])
    for _ in range(ROUNDS):
        assert w.answers([1, 2], [1, 2]) == [[0, 0], [0, 0]]
    assert JOINED in w.log
    assert w.answers([1, 2], [30, 50]) == [[0, 0], [0, 0]]


def test_rows_are_still_counted_after_the_trials(worker):
    w = worker(
        """(float[?] x) => (float[?] y) {
            zero = Constant<value_float = 0.0>()
            keep = Greater(x, zero)
            y = Compress<axis = 0>(x, keep)
        }"""
    )
    for n in range(1, ROUNDS):
        assert w.answers([n], [7]) == [[n], [7]]
    assert JOINED in w.log
    assert w.answers([-1], [7]) == [[], [7]]


def test_large_results_go_ahead_in_parts(worker):
    count = 9_000_000
    w = worker(
        f"""(float[1] x) => (float[{count}] y) {{
            shape = Constant<value_ints = [{count}]>()
            y = Expand(x, shape)
        }}"""
    )
    requests = [
        {
            "inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [n]}],
            "parameters": {"binary_data_output": True},
        }
        for n in range(3)
    ]
    for n, result in enumerate(w.batch(*requests, kind=1)):
        length = int(result.headers["Inference-Header-Content-Length"])
        assert json.loads(result.body[:length])["outputs"][0]["shape"] == [count]
        assert np.array_equal(np.frombuffer(result.body[length:], "<f4"), np.full(count, n))
    assert w.frame_kinds[-2:] == [wire.PARTIAL, wire.RESULTS]


@pytest.mark.parametrize("batch_size", [1, 8])
def test_inputs_of_every_size_reach_the_worker_whole(serve, tmp_path, batch_size):
    """Small ones go through its socket, large ones through shared memory while that has room."""
    server = serve(
        models.write_onnx(tmp_path / "m.onnx", models.DOUBLE), "--batch-size", batch_size
    )

    def doubles(rows):
        x = np.random.default_rng(rows).random((rows, 3), np.float32)
        tensor = {"name": "x", "datatype": "FP32", "shape": x.shape}
        tensor["parameters"] = {"binary_data_size": x.nbytes}
        head = json.dumps({"inputs": [tensor], "parameters": {"binary_data_output": True}}).encode()
        length = {"Inference-Header-Content-Length": str(len(head))}
        reply = server.infer("POST", "/v2/models/m/infer", head + x.tobytes(), headers=length)
        return reply.body.endswith((2 * x).tobytes())

    assert all(together(doubles, [1, 2700, 2800, 50_001, 600_000, 600_001, 600_002, 1_500_000] * 2))
