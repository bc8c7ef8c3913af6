"""A TorchServe handler."""

from typing import Any

from bench.peers import work


class Handler:
    def initialize(self, context: object) -> None:
        self._work = work.load()

    def handle(self, rows: list[dict[str, Any]], context: object) -> list[bytes]:
        return self._work([row["body"] for row in rows])
