"""Answers each request with what it sent. It runs unchanged on TorchServe and on torchd."""

from __future__ import annotations


class EchoHandler:
    def initialize(self, context: object) -> None:
        """Runs once in each worker. A real handler loads its model here."""

    def handle(self, data: list[dict[str, object]], context: object) -> list[object]:
        """Takes one row for each request of the batch, and returns one answer for each."""
        return [row["data"] if "data" in row else row.get("body") for row in data]
