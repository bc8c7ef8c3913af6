"""The base class of handlers whose requests are English text, for a model with a vocabulary."""

from __future__ import annotations

import os
import re
import string
import unicodedata
from functools import cached_property
from typing import Any

from ts.context import Context
from ts.handler_utils.text_utils import get_tokenizer
from ts.torch_handler import _explain
from ts.torch_handler.base_handler import BaseHandler
from ts.torch_handler.contractions import CONTRACTION_MAP
from ts.utils.modules import require
from ts.utils.util import CLEANUP_REGEX

__all__ = ["TextHandler"]

# The longest first. They match inside words too, as in TorchServe: "rabbit's" is "rabbit is".
_CONTRACTION = re.compile(
    "|".join(sorted(CONTRACTION_MAP, key=len, reverse=True)), re.IGNORECASE | re.ASCII
)
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class TextHandler(BaseHandler):
    source_vocab: Any = None
    tokenizer: Any = staticmethod(get_tokenizer("basic_english"))
    input_text: Any = None

    def initialize(self, context: Context) -> None:
        super().initialize(context)
        path = self.get_source_vocab_path(context)
        torch = require("torch", os.path.basename(path))
        # A vocabulary is an object, and the archive that holds it is code already.
        trust = {"weights_only": False} if hasattr(torch, "_weights_only_unpickler") else {}
        self.source_vocab = torch.load(path, **trust)

    def get_source_vocab_path(self, ctx: Context) -> str:
        name = ((ctx.manifest or {}).get("model") or {}).get("sourceVocab") or "source_vocab.pt"
        path: str = os.path.join(ctx.system_properties["model_dir"], name)
        if not os.path.isfile(path):
            raise FileNotFoundError(f"the model has no vocabulary {name}; add it as an extra file")
        return path

    @cached_property
    def lig(self) -> Any:
        embedding = getattr(self.model, "embedding", None)
        if embedding is None and callable(self.model):
            raise ValueError("an explanation needs a model with a layer named 'embedding'")
        return _explain.attribution("LayerIntegratedGradients", self.model, embedding)

    def _remove_html_tags(self, text: str) -> str:
        # No tag starts after a line's last ">", and to search there would take quadratic time.
        lines = []
        for line in text.split("\n"):
            closed, bracket, rest = line.rpartition(">")
            parts = (CLEANUP_REGEX.sub("", part) for part in rest.split("<"))
            lines.append(CLEANUP_REGEX.sub("", closed + bracket) + "<".join(parts))
        return "\n".join(lines)

    def _expand_contractions(self, text: str) -> str:
        def expand(match: re.Match[str]) -> str:
            meaning = CONTRACTION_MAP[match[0].lower()]
            return meaning.capitalize() if match[0][0].isupper() else meaning

        return _CONTRACTION.sub(expand, text).replace("'", "")

    def _remove_accented_characters(self, text: str) -> str:
        return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()

    def _remove_punctuation(self, text: str) -> str:
        return text.translate(_NO_PUNCTUATION)

    _remove_puncutation = _remove_punctuation  # TorchServe's older spelling

    def _tokenize(self, text: str) -> Any:
        return self.tokenizer(text)

    def get_word_token(self, input_tokens: list[str]) -> list[str]:
        """Without the mark that byte-pair tokenizers put for a space."""
        return [token.replace("\u0120", "") for token in input_tokens]

    def summarize_attributions(self, attributions: Any) -> Any:
        # The dimension that torch's softmax takes when it is given none, as in TorchServe.
        shares = attributions.softmax(dim=0 if attributions.dim() in (0, 1, 3) else 1)
        return shares / shares.sum(dim=-1).norm()
