"""A loaded handler, with what every way of running it needs."""

from __future__ import annotations

import sys
from functools import cached_property

from torchd_worker import errors, results, wire
from torchd_worker.context import ServedContext
from torchd_worker.loader import load_handler, put_in_envelope
from torchd_worker.results import Encoder
from ts.utils.util import InvalidRequest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import List, Sequence, Tuple

    from torchd_worker.loader import Settle
    from torchd_worker.oip.reader import Reader
    from torchd_worker.outbox import Outbox
    from torchd_worker.seed import Seed
    from torchd_worker.shelf import Shelf
    from torchd_worker.spec import Spec

    # The rows for the handler, their requests, their indexes, and the results of all others.
    Batch = Tuple[List[wire.Row], List[wire.Request], Sequence[int], List[wire.Result]]


class Service:
    def __init__(
        self, spec: Spec, outbox: Outbox, settle: Settle | None, seed: Seed | None = None
    ) -> None:
        """Loads the handler. Whatever that raises passes through."""
        if settle and spec.service_envelope != "none":
            raise ValueError(
                f"the envelope '{spec.service_envelope}' cannot wrap an async handler; "
                "set 'serviceEnvelope: none' for this model"
            )
        self.spec = spec
        self.shelf: Shelf | None = None
        # Under torchrun only the first rank answers; what the others return is not looked at.
        self.follows = spec.rank > 0
        self.encoder = Encoder(spec.compact_json, spec.max_response_size)
        self.context = ServedContext(spec, self.encoder, outbox)
        if seed:
            entry = seed.load_handler(self.context)
        else:
            entry = load_handler(spec.handler, spec.model_dir, self.context, settle)
        owner = getattr(entry, "__self__", None)
        if owner is None:
            owner = sys.modules.get(getattr(entry, "__module__", ""))
        self._is_built_in = type(owner).__module__.startswith("ts.torch_handler.")
        self.entry = put_in_envelope(entry, spec.service_envelope)
        # For the READY frame.
        self.metadata: dict[str, object] = {"platform": "python"}
        if getattr(owner, "serves_openai", None) is True:
            self.metadata["openai"] = True
        if "oip" in spec.model_config or spec.oip_rows == "arrays":  # either may fail the load
            self.metadata.update(self._oip.signature.metadata())

    @cached_property
    def _oip(self) -> Reader:
        from torchd_worker.oip.reader import Reader

        return Reader(self.spec, self._is_built_in)

    def read_batch(self, payload: bytearray) -> Batch:
        return self.read_requests(payload, wire.BATCH_HEAD_BYTES, len(payload))

    def read_requests(self, buffer: bytearray, at: int, end: int) -> Batch:
        decode = self.spec.decode_input_request
        rows, requests, inferences = wire.read_requests(buffer, at, end, decode, self.shelf)
        if not inferences:
            return rows, requests, range(len(rows)), []
        refusals = {}
        for index in inferences:
            try:
                rows[index], requests[index] = self._oip.read(rows[index], requests[index])
            except InvalidRequest as error:
                refusals[index] = results.invalid(index, error)
            except Exception as error:  # such as MemoryError
                refusals[index] = errors.result(index, error, "The request could not be read")
        kept = [index for index in range(len(rows)) if index not in refusals]
        return [rows[i] for i in kept], [requests[i] for i in kept], kept, list(refusals.values())
