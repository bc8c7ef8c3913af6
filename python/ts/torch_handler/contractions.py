"""English contractions and what they stand for, in lower case."""

from __future__ import annotations

__all__ = ["CONTRACTION_MAP"]

# An ending, its meaning, and the words that take it.
_ENDINGS = (
    ("'s", "is", "he how it she that there what when where who why"),
    ("'re", "are", "they we what who you"),
    ("'ll", "will", "he how i it she they we what who you"),
    ("'ll've", "will have", "he i it she they we what who you"),
    ("'d", "would", "he i it she that there they we you"),
    ("'d", "did", "how where"),
    ("'d've", "would have", "he i it she that there they we you"),
    ("'ve", "have", "i they we you what when where who why so to"),
    ("'ve", "have", "could might must should will would"),
    ("n't", "not", "are did do does had has have is was were"),
    ("n't", "not", "could dare may might must need ought should would"),
    ("n't've", "not have", "could had might must need ought should would"),
)

CONTRACTION_MAP = {
    **{
        word + ending: f"{word} {meaning}"
        for ending, meaning, words in _ENDINGS
        for word in words.split()
    },
    "'cause": "because",
    "ain't": "is not",
    "can't": "cannot",
    "can't've": "cannot have",
    "i'm": "i am",
    "let's": "let us",
    "ma'am": "madam",
    "o'clock": "of the clock",
    "sha'n't": "shall not",
    "shan't": "shall not",
    "shan't've": "shall not have",
    "so's": "so as",
    "won't": "will not",
    "won't've": "will not have",
    "y'all": "you all",
    "y'all'd": "you all would",
    "y'all're": "you all are",
    "y'all've": "you all have",
}
