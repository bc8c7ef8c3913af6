"""The OpenAI API's answers, from a handler's pieces of text and vectors."""

from __future__ import annotations

import base64
import json
import math
import struct
import time
from typing import Any, Iterator, Sequence

from ts.openai.request import CHAT, Request


def _compact(document: object) -> str:
    return json.dumps(document, separators=(",", ":"), allow_nan=False)


class Writing:
    """One request's text, a token at a time."""

    def __init__(
        self,
        request: Request,
        request_id: str,
        model: str,
        pieces: Iterator[str],
        prompt_tokens: int,
        max_tokens: int | None,
    ) -> None:
        self.request = request
        self.finish_reason: str | None = None
        self._pieces = pieces
        self._prompt_tokens, self._max_tokens, self._tokens = prompt_tokens, max_tokens, 0
        self._held = self._ready = ""
        self._is_first = True
        chat = request.route == CHAT
        self._head = {
            "id": f"{'chatcmpl' if chat else 'cmpl'}-{request_id}",
            "object": f"chat.completion{'.chunk' * request.stream}" if chat else "text_completion",
            "created": int(time.time()),
            "model": model,
        }

    def step(self) -> str:
        """Takes a token, and returns what is to be sent now, which may be nothing."""
        self._take_token()
        if not (self.finish_reason or (self.request.stream and self._ready)):
            return ""
        answer = {**self._head, "choices": [self._take_choice()]}
        usage = {
            "prompt_tokens": self._prompt_tokens,
            "completion_tokens": self._tokens,
            "total_tokens": self._prompt_tokens + self._tokens,
        }
        if not self.request.stream:
            return _compact({**answer, "usage": usage})
        events = [_compact(answer)]
        if self.finish_reason and self.request.include_usage:
            events.append(_compact({**self._head, "choices": [], "usage": usage}))
        if self.finish_reason:
            events.append("[DONE]")
        return "".join(f"data: {event}\n\n" for event in events)

    def _take_token(self) -> None:
        piece = next(self._pieces, None)
        self._tokens += 1  # the token that ends a text counts too
        text, stops = self._held + (piece or ""), self.request.stops
        places = [text.find(stop) for stop in stops if stop in text]
        sure = len(text)
        if places or piece is None:
            self.finish_reason, sure = "stop", min(places, default=sure)
        elif self._tokens == self._max_tokens:
            self.finish_reason = "length"
        else:
            begun = (at for at in range(sure) if any(s.startswith(text[at:]) for s in stops))
            sure = next(begun, sure)
        self._ready += text[:sure]
        self._held = text[sure:]

    def _take_choice(self) -> dict[str, Any]:
        choice: dict[str, Any] = {"index": 0, "logprobs": None, "finish_reason": self.finish_reason}
        if self.request.route == CHAT:
            role = {"role": "assistant"} if self._is_first else {}
            choice["delta" if self.request.stream else "message"] = {**role, "content": self._ready}
        else:
            choice["text"] = self._ready
        self._ready, self._is_first = "", False
        return choice


def embeddings(
    request: Request, model: str, vectors: Sequence[Sequence[float]], tokens: int
) -> str:
    def encode(vector: Sequence[float]) -> object:
        if not all(map(math.isfinite, vector)):
            raise ValueError("embed() gave values that are not numbers")
        if request.base64:
            return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
        return [float(number) for number in vector]

    if len(vectors) != len(request.texts):
        raise ValueError(f"embed() gave {len(vectors)} vectors for {len(request.texts)} texts")
    data = [
        {"object": "embedding", "index": index, "embedding": encode(vector)}
        for index, vector in enumerate(vectors)
    ]
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return _compact({"object": "list", "data": data, "model": model, "usage": usage})
