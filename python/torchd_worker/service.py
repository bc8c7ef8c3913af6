"""A loaded handler, with what every way of running it needs."""

from __future__ import annotations

import sys

from torchd_worker import wire
from torchd_worker.context import ServedContext
from torchd_worker.loader import load_handler, put_in_envelope
from torchd_worker.results import Encoder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from torchd_worker.loader import Settle
    from torchd_worker.outbox import Outbox
    from torchd_worker.spec import Spec


class Service:
    def __init__(self, spec: Spec, outbox: Outbox, settle: Settle | None) -> None:
        """Loads the handler. Whatever that raises passes through."""
        if settle and spec.service_envelope != "none":
            raise ValueError(
                f"the envelope '{spec.service_envelope}' cannot wrap an async handler; "
                "set 'serviceEnvelope: none' for this model"
            )
        self.spec = spec
        # Under torchrun only the first rank answers; what the others return is not looked at.
        self.follows = spec.rank > 0
        self.encoder = Encoder(spec.compact_json, spec.max_response_size)
        self.context = ServedContext(spec, self.encoder, outbox)
        entry = load_handler(spec.handler, spec.model_dir, self.context, settle)
        owner = getattr(entry, "__self__", None)
        if owner is None:
            owner = sys.modules.get(getattr(entry, "__module__", ""))
        self.serves_openai = getattr(owner, "serves_openai", None) is True
        self.entry = put_in_envelope(entry, spec.service_envelope)

    def read_batch(self, payload: bytearray) -> tuple[list[wire.Row], list[wire.Request]]:
        decode = self.spec.decode_input_request
        return wire.read_requests(payload, wire.BATCH_HEAD_BYTES, len(payload), decode)
