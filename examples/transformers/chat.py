"""Any causal language model of transformers, behind the OpenAI routes."""

# The environment that checks types has no transformers.
# mypy: disable-error-code="import-not-found"

from __future__ import annotations

from typing import Any, Iterator, Sequence

import torch
import transformers

from ts.context import Context
from ts.openai import OpenAIHandler, Refusal, Request


class Handler(OpenAIHandler):
    parameters = ("temperature", "top_k", "top_p", "repetition_penalty", "seed")

    def initialize(self, context: Context) -> None:
        name = context.model_yaml_config["handler"]["model"]
        gpu = context.system_properties["gpu_id"]
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        model = transformers.AutoModelForCausalLM.from_pretrained(name)
        self.model = (model.float() if gpu is None else model.cuda(gpu)).eval()
        self.context_size = model.config.max_position_embeddings
        ends = model.generation_config.eos_token_id
        self.ends = ends if isinstance(ends, list) else [ends]

    def tokenize(self, request: Request) -> list[int]:
        if not request.messages:
            return list(self.tokenizer(request.texts[0]).input_ids)
        if not self.tokenizer.chat_template:
            raise Refusal("This model has no chat template: use /v1/completions", "messages")
        text = self.tokenizer.apply_chat_template(
            request.messages, add_generation_prompt=True, tokenize=False
        )
        return list(self.tokenizer(text, add_special_tokens=False).input_ids)

    def generate(self, tokens: Sequence[int], request: Request) -> Iterator[str]:
        options, random = request.options, torch.Generator()
        random.manual_seed(options["seed"] if "seed" in options else random.seed())
        seen, unread, cache = list(tokens), list(tokens), None
        shown = self._decode(seen)
        while True:
            with torch.inference_mode():
                ids = torch.tensor([unread], device=self.model.device)
                output = self.model(ids, past_key_values=cache, use_cache=True)
                token = _choose(output.logits[:, -1].float().cpu(), seen, options, random)
            if token in self.ends:
                return
            seen.append(token)
            unread, cache = [token], output.past_key_values
            # A character may take several tokens, and decodes as U+FFFD until it is whole.
            text = self._decode(seen).rstrip("\ufffd")
            yield text[len(shown) :]
            shown = max(shown, text, key=len)

    def _decode(self, tokens: list[int]) -> str:
        # Cleaning up would take back spaces that have been sent, and the text would lose its place.
        plain = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
        return str(self.tokenizer.decode(tokens, **plain))


def _choose(logits: Any, seen: list[int], options: dict[str, Any], random: Any) -> int:
    ids, temperature = torch.tensor([seen]), options.get("temperature", 1.0)
    if "repetition_penalty" in options:
        penalise = transformers.RepetitionPenaltyLogitsProcessor(options["repetition_penalty"])
        logits = penalise(ids, logits)
    if temperature < 1e-6:
        return int(logits.argmax())
    logits = logits / temperature
    if options.get("top_k", 0) > 0:
        logits = transformers.TopKLogitsWarper(options["top_k"])(ids, logits)
    if "top_p" in options:
        logits = transformers.TopPLogitsWarper(options["top_p"])(ids, logits)
    return int(torch.multinomial(logits.softmax(-1), 1, generator=random))
