"""The tokenizer and the n-grams that models trained with torchtext expect."""

from __future__ import annotations

from typing import Callable, Iterator, Sequence

__all__ = ["get_tokenizer", "ngrams_iterator"]

_APART = str.maketrans({**{mark: f" {mark} " for mark in "'.,()!?"}, ";": " ", ":": " "})


def ngrams_iterator(token_list: Sequence[str], ngrams: int) -> Iterator[str]:
    """The tokens, then each run of two joined by a space, and so on up to runs of `ngrams`."""
    yield from token_list
    for length in range(2, ngrams + 1):
        for start in range(len(token_list) - length + 1):
            yield " ".join(token_list[start : start + length])


def get_tokenizer(tokenizer: str | None, language: str = "en") -> Callable[[str], list[str]]:
    """None splits at spaces; "basic_english" also lowers the case and sets punctuation apart."""
    if tokenizer is None:
        return str.split
    if tokenizer != "basic_english":
        raise ValueError(f"the tokenizer must be None or 'basic_english', not {tokenizer!r}")
    if language != "en":
        raise ValueError(f"'basic_english' is for the language 'en', not {language!r}")
    return _basic_english


def _basic_english(text: str) -> list[str]:
    return text.lower().replace('"', "").replace("<br />", " ").translate(_APART).split()
