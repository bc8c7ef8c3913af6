"""Reads the project's Markdown: its code blocks, links and anchors."""

import re
from typing import NamedTuple

from harness.files import ROOT

_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


class Block(NamedTuple):
    language: str
    text: str
    touches_previous: bool


def pages():
    """Every page, as a path from the root. Build folders and environments are not ours."""
    folders = (f for f in ROOT.iterdir() if f.is_dir() and not re.match(r"\.|build|dist$", f.name))
    ours = (f for f in folders if not (f / "pyvenv.cfg").exists())
    found = [*ROOT.glob("*.md"), *(page for folder in ours for page in folder.rglob("*.md"))]
    return sorted(str(page.relative_to(ROOT)) for page in found)


def blocks(text):
    end = None
    for match in _FENCED.finditer(text):
        yield Block(match[1], match[2], end == match.start() - 1)
        end = match.end()


def links(text):
    """The targets of links and images that name no other site."""
    prose = re.sub(r"`[^`]*`", "", _FENCED.sub("", text))
    return [t for t in re.findall(r"\]\(([^)\s]+)\)", prose) if not re.match(r"[a-z]+:", t)]


def anchors(text):
    """As GitHub makes them: a repeated heading gets a number."""
    found = set()
    for heading in re.findall(r"^#+ (.*)", _FENCED.sub("", text), re.M):
        words = re.sub(r"\]\([^)]*\)", "", heading).lower()
        anchor = stem = re.sub(r"[^\w\- ]", "", words).replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{stem}-{repeats}"
        found.add(anchor)
    return found
