"""Runs the requests of a batch side by side, a token at a time."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Collection, Iterator, Sequence

from ts.handler_utils.utils import send_intermediate_predict_response
from ts.openai import answers
from ts.openai.request import EMBEDDINGS, SUBJECTS, Refusal, Request, read_request

if TYPE_CHECKING:
    from ts.context import Context

_MOST_BYTES_PER_TOKEN, _ALWAYS_READ_BYTES = 16, 256 << 10


class OpenAIHandler:
    """Override `tokenize` and `generate`, or `embed`, or all three."""

    serves_openai = True
    # What `generate` follows of `request.options`. Any other parameter is refused by name.
    parameters: Collection[str] = ("temperature",)
    context_size: int | None = None
    _writings: dict[str, answers.Writing] | None = None

    def tokenize(self, request: Request) -> Sequence[int]:
        """The tokens of `request.messages` if there are any, or else of `request.texts[0]`."""
        raise Refusal("This model only embeds: use /v1/embeddings", "model")

    def generate(self, tokens: Sequence[int], request: Request) -> Iterator[str]:
        """Yields each new token's text, which may be empty, and returns at the text's end."""
        raise NotImplementedError("a handler with tokenize() needs generate() too")

    def embed(self, texts: list[str]) -> tuple[Sequence[Sequence[float]], int]:
        """A vector for each text, and the number of their tokens."""
        raise Refusal("This model only writes text: use /v1/completions", "model")

    def handle(self, data: list[dict[str, Any]], context: Context) -> list[object]:
        # Each of these comes in a call of its own, between the steps of the others.
        if context.get_request_header(0, "describe") == "True":
            return [{}]
        if context.get_request_header(0, "explain") == "True":
            return [Refusal("This model gives no explanations")]
        ids = context.request_ids or {}
        # Those that are missing have ended, or their clients have left.
        live = {id: each for id, each in (self._writings or {}).items() if id in ids.values()}
        self._writings = live
        outputs = [self._advance(index, row, context, live) for index, row in enumerate(data)]
        if context._is_stepped:
            ended = [ids[index] not in live for index in range(len(data))]
            context.stopping_criteria = [_always if each else _never for each in ended]
            return outputs
        while going := [index for index, id in ids.items() if id in live]:
            chunks = {index: ids[index] for index in going if outputs[index]}
            if chunks:
                send_intermediate_predict_response(outputs, chunks, "", 200, context)
            for index in going:
                outputs[index] = self._advance(index, {}, context, live)
        return outputs

    def _advance(
        self, index: int, row: dict[str, Any], context: Context, live: dict[str, answers.Writing]
    ) -> object:
        request_id = str(context.get_request_id(index))
        context.set_response_content_type(index, "application/json")
        try:
            writing = live.pop(request_id, None)
            if writing is None:
                route = context.get_request_header(index, "url_path")
                request = read_request(route, row.get("data") or row.get("body"), self.parameters)
                self._check_size(request)
                if route == EMBEDDINGS:
                    return answers.embeddings(
                        request, context.model_name, *self.embed(request.texts)
                    )
                writing = self._begin(request, request_id, context.model_name)
            output = writing.step()
        except Refusal as refusal:
            return refusal
        except Exception as error:
            return context._fail_alone(error)
        if writing.request.stream:
            context.set_response_content_type(index, "text/event-stream")
            context.set_response_header(index, "X-Accel-Buffering", "no")
        if not writing.finish_reason:
            live[request_id] = writing
        return output

    def _check_size(self, request: Request) -> None:
        """Tokenizing holds up the other requests, so what cannot fit by far is refused unread."""
        if not self.context_size:
            return
        texts = request.texts or ["".join(message["content"] for message in request.messages)]
        size = max(len(text.encode()) for text in texts)
        if size > max(self.context_size * _MOST_BYTES_PER_TOKEN, _ALWAYS_READ_BYTES):
            raise Refusal(
                f"The text has {size} bytes, and the model's context holds "
                f"{self.context_size} tokens. Shorten it",
                SUBJECTS[request.route],
                "context_length_exceeded",
            )

    def _begin(self, request: Request, request_id: str, model: str) -> answers.Writing:
        tokens, most, subject = self.tokenize(request), request.max_tokens, SUBJECTS[request.route]
        if len(tokens) == 0:
            raise Refusal(f"'{subject}' is empty", subject, "invalid_value")
        if self.context_size:
            room = self.context_size - len(tokens)
            if room < 1:
                raise Refusal(
                    f"The prompt has {len(tokens)} tokens, and the model's context holds "
                    f"{self.context_size} tokens, the answer included. Shorten it",
                    subject,
                    "context_length_exceeded",
                )
            most = min(most or room, room)
        pieces = iter(self.generate(tokens, request))
        return answers.Writing(request, request_id, model, pieces, len(tokens), most)


def _always(output: object) -> bool:
    return True


def _never(output: object) -> bool:
    return False
