"""Every link in the Markdown leads somewhere, and every page can be found from the README."""

import os
import re
import subprocess

import pytest
from harness import ROOT, markdown

PAGES = {page: (ROOT / page).read_text() for page in markdown.pages()}


def resolve(page, link):
    """The file and the anchor. A folder stands for its README, which is what a browser shows."""
    path, _, anchor = link.partition("#")
    target = os.path.normpath(os.path.join(os.path.dirname(page), path)) if path else page
    return (f"{target}/README.md" if f"{target}/README.md" in PAGES else target), anchor


def leads_somewhere(target, anchor):
    if anchor:
        return anchor in markdown.anchors(PAGES.get(target, ""))
    return (ROOT / target).exists()


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_resolve(page):
    links = markdown.links(PAGES[page])
    assert [link for link in links if not leads_somewhere(*resolve(page, link))] == []


def test_every_page_is_reachable_from_the_readme():
    reached = ["README.md"]
    for page in reached:
        targets = {resolve(page, link)[0] for link in markdown.links(PAGES[page])}
        reached += (targets & PAGES.keys()) - set(reached)
    assert sorted(reached) == sorted(PAGES)


def test_pages_that_code_and_messages_name_exist():
    folders = [
        f for f in ROOT.iterdir() if re.fullmatch("src|runtimes|python|bench|scripts", f.name)
    ]
    search = ["grep", "-rhoIE", r"docs/[a-z-]+\.md(#[a-z0-9-]+)?", "Makefile", *folders]
    named = set(subprocess.check_output(search, cwd=ROOT, text=True).split())
    assert [name for name in named if not leads_somewhere(*resolve("README.md", name))] == []


def test_links_and_anchors_are_read_as_a_browser_shows_them():
    text = (
        "# `torchd --start`, [again](a.md)\n## Limits\n## Limits\n```sh\n# no [link](b.md)\n```\n"
        "`[x](c.md)`, [`code`](d.md#e), [two\nlines](f.md), [a site](https://example.com)\n"
    )
    assert markdown.anchors(text) == {"torchd---start-again", "limits", "limits-1"}
    assert markdown.links(text) == ["a.md", "d.md#e", "f.md"]
    assert not leads_somewhere("README.md", "no-such-heading")
