"""The OpenAI API's parameters and limits stand in C and in Python, and must be the same."""

import json
import re

from harness import ROOT
from native.language import write_parrot

from ts.openai import request as python

C_SOURCE = "".join((ROOT / f"src/language/ask.{kind}").read_text() for kind in "hc")
HELLO = [{"role": "user", "content": "Hi"}]
BODIES = {
    python.COMPLETION: {"model": "m", "prompt": "a"},
    python.CHAT: {"model": "m", "messages": HELLO},
    python.EMBEDDINGS: {"model": "e", "input": "a"},
}
ROUTES = {"TD_ASK_COMPLETION": python.COMPLETION, "TD_ASK_EMBEDDINGS": python.EMBEDDINGS}
# Each with a route on which C takes it.
IN_C = {
    name: ROUTES.get(kinds, python.CHAT)
    for name, kinds in re.findall(r'^    \{"(\w+)", (\w+),', C_SOURCE, re.MULTILINE)
}
# Values that need the model or the sampler to be judged, which a handler does not get.
ONLY_NATIVE = [("ignore_eos", True), ("dimensions", 2)]


def probes():
    """Values of every type, and those at and beside each bound that either side has."""
    bounds = {bound for _, *pair in python._RANGES.values() for bound in pair if abs(bound) < 2**53}
    bounds |= {float(n) for n in re.findall(r", (-?\d[\d.]*)(?=[,)])", C_SOURCE)}
    numbers = {bound + step for bound in bounds for step in (-1, -0.001, 0, 0.001, 1)}
    numbers = [int(number) if number == int(number) else number for number in numbers]
    others = [True, "a", "float", "base64", *python._HARMLESS.values()]
    for name in {*IN_C, *python._RANGES, *python._HARMLESS, *python._LABELS} - {"model"}:
        for value in others + numbers * (name in python._RANGES):
            if (name, value) not in ONLY_NATIVE:
                yield name, value
    for name, limit, make in [
        ("stop", "STOPS", lambda count: ["a"] * count),
        ("stop", "STOP_BYTES", lambda count: "a" * count),
        ("messages", "MESSAGES", lambda count: HELLO * count),
        ("input", "EMBEDDING_INPUTS", lambda count: ["a"] * count),
    ]:
        most = int(re.search(rf"TD_MAX_{limit} = (\d+)", C_SOURCE)[1])
        yield from [(name, make(most)), (name, make(most + 1))]


def test_both_take_and_refuse_the_same(serve, store):
    assert {*python._RANGES, *python._HARMLESS, *python._LABELS} < set(IN_C)
    server = serve(write_parrot(store / "m"), write_parrot(store / "e", "embeds: true"))
    differences = []
    for name, value in probes():
        route = IN_C[name]
        body = json.dumps({**BODIES[route], name: value})
        reply = server.infer("POST", f"/{route}", body)
        natively = reply.status != 200 and "context_length_exceeded" not in reply.text
        try:
            python.read_request(route, body, python._RANGES)
            in_python = False
        except python.Refusal:
            in_python = True
        if natively != in_python:
            differences.append((name, str(value)[:40], natively))
    assert differences == []
