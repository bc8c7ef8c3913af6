"""Shared memory for large values, which the socket would copy more often; see docs/wire.md."""

from __future__ import annotations

from struct import Struct

from torchd_worker import wire

_OFFSET = 4096
_HALF_BYTES = 8 << 20
_ANSWERED = 2
_PLACE = Struct("<II")


class Shelf:
    def __init__(self, shared: memoryview) -> None:
        self._words = shared[:_OFFSET].cast("Q")
        self.bytes = shared[_OFFSET:]

    def put(self, batch_id: int, results: list[wire.Result]) -> list[wire.Result]:
        """For a batch's last results only, since they overwrite its inputs."""
        # The batch before the last had this half, and the server may not have read its answers.
        if not self.bytes or self._words[_ANSWERED] + 2 < batch_id:
            return results
        at = batch_id % 2 * _HALF_BYTES
        limit = at + _HALF_BYTES
        shelved = list(results)
        for place, (index, outcome, status, headers, body) in enumerate(results):
            size = len(body)
            if size >= wire.MIN_SHELVED_BYTES and at + size <= limit:
                self.bytes[at : at + size] = body
                where = _PLACE.pack(at, size)
                shelved[place] = index, outcome | wire.SHELVED, status, headers, where
                at += size
        return shelved
