"""A `streamer` for transformers' `generate` that takes a batch; its own take one row."""

from __future__ import annotations

from typing import Any

from ts.utils.modules import require

__all__ = ["TextIteratorStreamerBatch"]


class TextIteratorStreamerBatch:
    """`generate` fills it on one thread, and another iterates: a {"text": ...} for each row."""

    def __init__(
        self,
        tokenizer: Any,
        batch_size: int,
        skip_prompt: bool = False,
        timeout: float | None = None,
        **decode_kwargs: Any,
    ) -> None:
        streamer = require("transformers", "TextIteratorStreamerBatch").TextIteratorStreamer

        self.batch_size = batch_size
        self.streamers = [
            streamer(tokenizer, skip_prompt, timeout, **decode_kwargs) for _ in range(batch_size)
        ]

    def put(self, value: Any) -> None:
        """`value` is token ids, shaped [batch] or [batch, length]."""
        if value.shape[0] != self.batch_size:
            raise ValueError(
                f"the streamer has batch_size {self.batch_size}, but got {value.shape[0]} rows; "
                "pad the batch, or make a streamer for each"
            )
        for row, streamer in enumerate(self.streamers):
            streamer.put(value[row : row + 1])

    def end(self) -> None:
        for streamer in self.streamers:
            streamer.end()

    def __iter__(self) -> TextIteratorStreamerBatch:
        return self

    def __next__(self) -> list[dict[str, str]]:
        # Every row's end is taken, so that the next `generate` finds them all empty.
        texts = [next(streamer, None) for streamer in self.streamers]
        rows = [{"text": text} for text in texts if text is not None]
        if not rows or len(rows) < len(texts):
            raise StopIteration
        return rows
