"""The function nodes of the example workflow. Each is called once at load, with `data` None."""

from __future__ import annotations

import json
from typing import Any, Dict, List, Optional

Rows = Optional[List[Dict[str, Any]]]


def pixels(data: Rows, context: object) -> list[object] | None:
    """The start: turns the client's drawing into the model's input."""
    if data is None:
        return None
    drawing = data[0]["body"]
    text = drawing if isinstance(drawing, str) else drawing.decode()
    return [[[16 * (mark == "#") for mark in "".join(text.split())]]]


def ink(data: Rows, context: object) -> list[object] | None:
    """Runs beside the model. With one parent, `body` is that parent's output, as bytes."""
    if data is None:
        return None
    image = json.loads(data[0]["body"])[0]
    return [sum(map(bool, image)) / len(image)]


def report(data: Rows, context: object) -> list[object] | None:
    """The join: it gets each parent's output under that parent's name."""
    if data is None:
        return None
    label = json.loads(data[0]["digits"])["label"][0]
    return [{"digit": label, "ink": json.loads(data[0]["ink"])}]
