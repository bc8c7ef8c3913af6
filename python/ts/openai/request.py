"""Reads a request of the OpenAI API, by the rules that native models have."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any, Collection

from ts.utils._text import parse_json
from ts.utils.util import InvalidRequest

COMPLETION, CHAT, EMBEDDINGS = "v1/completions", "v1/chat/completions", "v1/embeddings"
SUBJECTS = {COMPLETION: "prompt", CHAT: "messages", EMBEDDINGS: "input"}

# src/language/ask.c has these too, and test_openai_rules.py holds the two together.
_MOST = 2**31 - 1
_RANGES: dict[str, tuple[type, float, float]] = {
    "max_tokens": (int, 1, _MOST),
    "max_completion_tokens": (int, 1, _MOST),
    "temperature": (float, 0, 2),
    "top_p": (float, 0, 1),
    "min_p": (float, 0, 1),
    "top_k": (int, -1, _MOST),
    "presence_penalty": (float, -2, 2),
    "frequency_penalty": (float, -2, 2),
    "repetition_penalty": (float, 0.01, 100),
    "repeat_penalty": (float, 0.01, 100),
    "seed": (int, -(2**63), 2**63 - 1),
}
# The one value of each that asks for nothing. Clients send these as they come.
_HARMLESS: dict[str, object] = {
    "n": 1,
    "best_of": 1,
    "echo": False,
    "suffix": "",
    "logprobs": False,
    "top_logprobs": 0,
    "response_format": {"type": "text"},
    "tools": [],
    "tool_choice": "none",
    "store": False,
    "logit_bias": {},
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "top_p": 1,
    "min_p": 0,
    "repetition_penalty": 1,
    "repeat_penalty": 1,
    "ignore_eos": False,
}
_LABELS = {"model", "user", "metadata", "safety_identifier", "prompt_cache_key"}
_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}


class Refusal(InvalidRequest):
    """Raised by a handler, it gives that request a 400."""

    def __init__(self, message: str, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.param = param
        self.code = code


@dataclass
class Request:
    route: str
    texts: list[str] = field(default_factory=list)  # the one prompt, or what is to be embedded
    messages: list[dict[str, str]] = field(default_factory=list)  # or else: role and content
    # Those of the handler's `parameters` that were given.
    options: dict[str, Any] = field(default_factory=dict)
    max_tokens: int | None = None
    stops: list[str] = field(default_factory=list)
    stream: bool = False
    include_usage: bool = False
    base64: bool = False


def read_request(route: str, body: object, parameters: Collection[str]) -> Request:
    if route not in SUBJECTS:
        raise Refusal(f"This model answers at /{', /'.join(SUBJECTS)}")
    try:
        if isinstance(body, (str, bytes, bytearray)):
            body = parse_json(body)
        # Python's reader lets NaN through, and half a surrogate pair, on which tokenizers fail.
        json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError) as error:
        raise Refusal(f"The body must be a JSON object: {error}") from None
    if not isinstance(body, dict):
        raise Refusal("The body must be a JSON object")
    request = Request(route, max_tokens=16 if route == COMPLETION else None)
    for name, value in body.items():
        if value is not None and name not in _LABELS:
            _read(request, name, _in_range(name, value), parameters)
    if not (request.texts or request.messages):
        subject = SUBJECTS[route]
        raise Refusal(f"'{subject}' is required", subject, "missing_required_parameter")
    return request


def _expect(holds: object, name: str, what: str) -> None:
    if not holds:
        raise Refusal(f"'{name}' must be {what}", name, "invalid_value")


def _in_range(name: str, value: Any) -> Any:
    if name not in _RANGES:
        return value
    kind, least, most = _RANGES[name]
    fits = type(value) in (int, float) and least <= value <= most and kind(value) == value
    _expect(fits, name, f"a {'whole ' if kind is int else ''}number from {least} to {most}")
    return kind(value)


def _texts(value: object) -> list[str] | None:
    texts: list[Any] = value if isinstance(value, list) else [value]
    return texts if all(isinstance(text, str) for text in texts) else None


def _read(request: Request, name: str, value: Any, parameters: Collection[str]) -> None:
    writes = request.route != EMBEDDINGS
    if name == SUBJECTS[request.route]:
        _read_subject(request, name, value)
    elif writes and name in ("max_tokens", "max_completion_tokens"):
        request.max_tokens = value
    elif writes and name == "stop":
        stops = _texts(value)
        fits = stops is not None and len(stops) <= 16 and all(len(s.encode()) <= 256 for s in stops)
        _expect(fits, name, "a text, or a list of up to 16, of at most 256 bytes each")
        request.stops = [stop for stop in stops or () if stop]
    elif writes and name == "stream":
        _expect(isinstance(value, bool), name, "true or false")
        request.stream = value
    elif writes and name == "stream_options":
        _expect(isinstance(value, dict), name, "an object")
        others = [key for key in value if value[key] and key != "include_usage"]
        if others:
            raise Refusal(f"'{others[0]:.100}' is not supported", name, "unsupported_parameter")
        request.include_usage = bool(value.get("include_usage"))
    elif not writes and name == "encoding_format":
        _expect(value in ("float", "base64"), name, '"float" or "base64"')
        request.base64 = value == "base64"
    elif writes and name in parameters:
        request.options[name] = value
    elif writes and name == "repeat_penalty" and "repetition_penalty" in parameters:
        request.options["repetition_penalty"] = value
    # False equals 0, yet "logprobs": 0 asks for something.
    elif value != _HARMLESS.get(name) or isinstance(value, bool) != isinstance(
        _HARMLESS[name], bool
    ):
        message = f"'{name:.100}' is not supported on this route; leave it out"
        raise Refusal(message, name, "unsupported_parameter")


def _read_subject(request: Request, name: str, value: Any) -> None:
    if request.route == CHAT:
        fits = isinstance(value, list) and 1 <= len(value) <= 4096
        _expect(fits, name, "a list of 1 to 4096 messages")
        request.messages = [_read_message(index, each) for index, each in enumerate(value)]
        return
    request.texts = _texts(value) or []
    if request.route == COMPLETION:
        _expect(len(request.texts) == 1, name, "one text; send a request for each")
    _expect(1 <= len(request.texts) <= 2048, name, "from 1 to 2048 texts")


def _read_message(index: int, message: Any) -> dict[str, str]:
    def expect(holds: object, problem: str) -> None:
        if not holds:
            raise Refusal(f"messages[{index}]: {problem}", "messages", "invalid_value")

    role = _ROLES.get(str(message.get("role"))) if isinstance(message, dict) else None
    expect(role, "'role' must be system, developer, user or assistant")
    for key, value in message.items():
        known = key in ("role", "content") or value in (None, [])
        expect(known, f"only 'role' and 'content' are supported, not {key:.100}")
    content = message.get("content")
    if isinstance(content, list):
        content = [
            isinstance(p, dict) and p.get("type") == "text" and p.get("text") for p in content
        ]
    texts = _texts(content)
    expect(texts is not None, "'content' must be a text, or parts of the type text")
    return {"role": str(role), "content": "\n".join(texts or ())}
