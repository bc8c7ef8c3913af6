"""Clients of /v1/completions that read streams, at as little cost to the cores as Python allows."""

import http.client
import json
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from bench import BenchError


@dataclass(frozen=True)
class Written:
    texts: Sequence[str]
    seconds: float
    first_s: Sequence[float]


def _stream(port: int, prompt: str, tokens: int) -> tuple[str, float]:
    greedy = {"temperature": 0, "repeat_penalty": 1.0}
    body = {"model": "m", "prompt": prompt, "max_tokens": tokens, "stream": True, **greedy}
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        started = time.monotonic()
        headers = {"Content-Type": "application/json"}
        connection.request("POST", "/v1/completions", json.dumps(body), headers)
        response = connection.getresponse()
        if response.status != 200:
            raise BenchError(f"status {response.status}: {response.read(300)!r}")
        events = b""
        while b'"text"' not in events and (more := response.read1()):
            events += more
        first_s = time.monotonic() - started
        events += response.read()
    finally:
        connection.close()
    lines = [line for line in events.splitlines() if line.startswith(b"data: {")]
    choices = [choice for line in lines for choice in json.loads(line[6:])["choices"]]
    return "".join(choice["text"] for choice in choices), first_s


def complete(port: int, prompts: Sequence[str], clients: int, tokens: int) -> Written:
    """Each client sends its next prompt when its last is answered."""
    with ThreadPoolExecutor(clients) as pool:
        started = time.monotonic()
        answers = list(pool.map(lambda prompt: _stream(port, prompt, tokens), prompts))
        seconds = time.monotonic() - started
    return Written([text for text, _ in answers], seconds, [first_s for _, first_s in answers])
