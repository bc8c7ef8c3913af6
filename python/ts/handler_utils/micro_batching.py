"""Runs slices of a batch through a handler's three stages at once, each on its own threads."""

from __future__ import annotations

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Mapping, Sequence

__all__ = ["HANDLER_METHODS", "MicroBatching"]

HANDLER_METHODS = ["preprocess", "inference", "postprocess"]
_MAX_THREADS = 256  # of one stage


class MicroBatching:
    """A handler assigns one to `self.handle`, in `__init__`."""

    def __init__(
        self,
        parent_handler: Any,
        micro_batch_size: int = 1,
        parallelism: Mapping[str, int] | None = None,
    ) -> None:
        self.handler = parent_handler
        self._local = threading.local()
        self._pools: dict[str, ThreadPoolExecutor] = {}
        self.micro_batch_size = micro_batch_size
        self.parallelism = parallelism

    @property
    def micro_batch_size(self) -> int:
        return self._micro_batch_size

    @micro_batch_size.setter
    def micro_batch_size(self, size: int) -> None:
        if not isinstance(size, int) or size < 1:
            raise ValueError(f"micro_batch_size must be an int of 1 or more, not {size!r}")
        self._micro_batch_size = size

    @property
    def parallelism(self) -> Any:
        """Threads by stage. A stage that is not named has one."""
        return dict(self._parallelism)

    @parallelism.setter
    def parallelism(self, threads: Mapping[str, int] | None) -> None:
        counts = dict(threads or {})
        for stage in HANDLER_METHODS:
            count = counts.get(stage, 1)
            if not isinstance(count, int) or not 1 <= count <= _MAX_THREADS:
                raise ValueError(
                    f"the parallelism of {stage} must be an int from 1 to {_MAX_THREADS}, "
                    f"not {count!r}"
                )
        self.shutdown()
        self._parallelism = counts

    def get_micro_batch_idx(self) -> int | None:
        """Within a stage, the place of its slice in the batch. Elsewhere None."""
        return getattr(self._local, "index", None)

    def shutdown(self) -> None:
        """Ends the threads. The next batch would start new ones."""
        pools, self._pools = self._pools, {}
        for pool in pools.values():
            pool.shutdown()

    def __call__(self, data: Any, context: Any) -> Any:
        began = time.perf_counter()
        handler = self.handler
        handler.context = context
        # A served context builds these on first use, which two threads must not both do.
        getattr(context, "request_processor", None)
        if getattr(handler, "_is_describe", bool)():
            output = [handler.describe_handle()]
        elif getattr(handler, "_is_explain", bool)():
            output = handler.explain_handle(handler.preprocess(data), data)
        else:
            output = self.handle(data)
        if context.metrics is not None:
            context.metrics.add_time("HandlerTime", round((time.perf_counter() - began) * 1000, 2))
        return output

    def handle(self, data: Sequence[Any]) -> list[Any]:
        """The answers in the rows' order. If a stage raises, so does this."""
        # Not before the first batch, so that a process can fork after `initialize`.
        self._pools = self._pools or {
            stage: ThreadPoolExecutor(self._parallelism.get(stage, 1), stage)
            for stage in HANDLER_METHODS
        }
        size = self.micro_batch_size
        failures: list[BaseException] = []
        slices = []
        for index, start in enumerate(range(0, len(data), size)):
            done: Future[Any] = Future()
            self._submit(HANDLER_METHODS, index, data[start : start + size], done, failures)
            slices.append(done)
        # Even after a failure: a stage left running would stream into the next batch.
        wait(slices)
        if failures:
            del failures[1:]
            raise failures.pop()
        return [answer for done in slices for answer in done.result()]

    def _submit(
        self,
        stages: list[str],
        index: int,
        value: Any,
        done: Future[Any],
        failures: list[BaseException],
    ) -> None:
        """Takes one slice through `stages`, and then settles `done`, whatever happens."""

        def run() -> None:
            self._local.index = index
            try:
                result = None if failures else getattr(self.handler, stages[0])(value)
                if stages[1:] and not failures:
                    self._submit(stages[1:], index, result, done, failures)
                    return
            except BaseException as error:
                result = None
                failures.append(error)
            done.set_result(result)

        self._pools[stages[0]].submit(run)
