"""A mosec server of one stage, which passes bodies as they are."""

import os
from typing import Any

import mosec

from bench.peers import work

BATCH_SIZE = int(os.environ["BENCH_BATCH_SIZE"])


class Stage(mosec.Worker):
    def __init__(self) -> None:
        super().__init__()
        self._work = work.load()

    def deserialize(self, data: bytes) -> bytes:
        return data

    def serialize(self, data: bytes) -> bytes:
        return data

    def forward(self, data: Any) -> Any:
        return self._work(data) if BATCH_SIZE > 1 else self._work([data])[0]


if __name__ == "__main__":
    server = mosec.Server()
    server.append_worker(
        Stage,
        num=int(os.environ["BENCH_WORKERS"]),
        max_batch_size=BATCH_SIZE,
        max_wait_time=int(os.environ["BENCH_DELAY_MS"]),
        start_method="fork",  # which starts sooner than its default, and shares memory
    )
    server.run()
