"""The built-in handler `text_classifier`, for a model that takes (ids of n-grams, offsets)."""

from __future__ import annotations

from typing import Any

from ts.handler_utils.text_utils import ngrams_iterator
from ts.handler_utils.timer import timed
from ts.torch_handler import _explain, _rows
from ts.torch_handler.text_handler import TextHandler
from ts.utils.util import InvalidRequest, map_class_to_label

__all__ = ["TextClassifier"]


class TextClassifier(TextHandler):
    ngrams = 2

    @timed
    def preprocess(self, data: Any) -> Any:
        """(ids, tokens) for one request, and a list of those for several."""
        texts = _rows.read_all(data, self._td_read_text)
        return texts[0] if len(texts) == 1 else texts

    def inference(self, data: Any, *args: Any, **kwargs: Any) -> Any:
        import torch

        # One call for each text: a model that only ever saw offsets of [0] may ignore them.
        infer = super().inference
        return torch.cat([infer(ids, self._td_offsets()) for ids, _ in _as_list(data)])

    @timed
    def postprocess(self, data: Any) -> Any:
        return map_class_to_label(data.softmax(dim=1).tolist(), self.mapping)

    def get_insights(self, text_preprocess: Any, _: Any, target: Any = 0) -> Any:
        target = _explain.class_number(target)
        answers = []
        for ids, tokens in _as_list(text_preprocess):
            found = self.lig.attribute(
                ids, additional_forward_args=self._td_offsets(), target=target
            )
            importances = self.summarize_attributions(found).tolist()
            answers.append({"importances": importances, "words": self.get_word_token(tokens)})
        return answers

    def _td_offsets(self) -> Any:
        import torch

        return torch.as_tensor([0], device=self.device)

    def _td_read_text(self, row: Any) -> tuple[Any, Any]:
        import torch

        text = _rows.value_of(row)
        if isinstance(text, (bytes, bytearray)):
            try:
                text = text.decode()
            except UnicodeDecodeError as error:
                raise InvalidRequest(f"The text must be in UTF-8: {error}") from error
        if not isinstance(text, str):
            raise InvalidRequest(f"The input must be text, not {type(text).__name__}")
        text = self._expand_contractions(self._remove_html_tags(text).lower())
        tokens = self._tokenize(self._remove_punctuation(self._remove_accented_characters(text)))
        if not tokens:
            raise InvalidRequest("The text has no word in Latin letters or digits")
        ids = [self._td_id_of(ngram) for ngram in ngrams_iterator(tokens, self.ngrams)]
        return torch.as_tensor(ids, device=self.device), tokens

    def _td_id_of(self, ngram: str) -> Any:
        """torchtext's vocabularies have a default of their own; a plain dict has none."""
        try:
            return self.source_vocab[ngram]
        except KeyError:
            if "<unk>" not in self.source_vocab:
                message = f"The vocabulary has neither '{ngram[:100]}' nor '<unk>'"
                raise InvalidRequest(message) from None
        return self.source_vocab["<unk>"]


def _as_list(texts: Any) -> Any:
    return texts if isinstance(texts[0], tuple) else [texts]
