"""MicroBatching, with no worker around it."""

import threading

import pytest

from ts.context import Context, RequestProcessor
from ts.handler_utils.micro_batching import HANDLER_METHODS, MicroBatching
from ts.torch_handler.base_handler import BaseHandler


class Handler(BaseHandler):
    def __init__(self, *args, **stages):
        self.handle = MicroBatching(self, *args)
        vars(self).update(dict.fromkeys(HANDLER_METHODS, list), **stages)

    def __call__(self, rows, **headers):
        context = Context("m", "/nowhere", None, 8, None, "0.12.0")
        context.request_processor = [RequestProcessor(headers) for _ in rows]
        return self.handle(rows, context)


def test_slices_keep_their_order_when_a_later_one_ends_first():
    last_is_done = threading.Event()

    def inference(rows):
        index = handler.handle.get_micro_batch_idx()
        assert index == 2 or last_is_done.wait(20)
        return [(index, row) for row in rows]

    def postprocess(rows):
        last_is_done.set()
        return rows

    handler = Handler(2, {"inference": 3}, inference=inference, postprocess=postprocess)
    assert handler(list("abcde")) == [(0, "a"), (0, "b"), (1, "c"), (1, "d"), (2, "e")]
    assert handler.handle.get_micro_batch_idx() is None


def test_the_stages_run_at_once():
    barrier = threading.Barrier(3)

    def meet_on(row):
        def stage(rows):
            if rows == [row]:
                barrier.wait(20)
            return rows

        return stage

    handler = Handler(preprocess=meet_on(2), inference=meet_on(1), postprocess=meet_on(0))
    assert handler([0, 1, 2]) == [0, 1, 2]


@pytest.mark.parametrize("stage", HANDLER_METHODS)
def test_an_exception_reaches_the_caller_and_spares_the_next_batch(stage):
    handler = Handler(**{stage: lambda rows: [1 // row for row in rows]})
    with pytest.raises(ZeroDivisionError):
        handler([1, 0, 1, 1])
    assert handler([-1, 1]) == [-1, 1]


def test_a_failed_batch_leaves_no_stage_running():
    barrier, ended = threading.Barrier(2), []

    def inference(rows):
        barrier.wait(20)
        # Time for a caller that does not wait to get ahead.
        threading.Event().wait(0.1 / rows[0])
        ended.append(rows)

    with pytest.raises(ZeroDivisionError):
        Handler(1, {"inference": 2}, inference=inference)([0, 1])
    assert ended == [[1]]


def test_settings_change_between_batches_and_shutdown_ends_the_threads():
    before = set(threading.enumerate())
    handler = Handler(inference=lambda rows: [len(rows)] * len(rows))
    assert handler([0, 0]) == [1, 1]
    handler.handle.micro_batch_size, handler.handle.parallelism = 2, {"preprocess": 2}
    assert handler([0, 0, 0]) == [2, 2, 1]
    handler.handle.shutdown()
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize(
    ("args", "message"), [((0,), "micro_batch_size"), ((1, {"inference": 0}), "of inference")]
)
def test_settings_that_could_never_run_are_refused(args, message):
    with pytest.raises(ValueError, match=message):
        Handler(*args)


def test_describe_and_explain_are_not_sliced():
    handler = Handler(describe_handle=lambda: "about", get_insights=lambda *args: [args])
    assert handler([{}], describe="True") == ["about"]
    assert handler([{"body": 1}], explain="True") == [([{"body": 1}], 1, 0)]
