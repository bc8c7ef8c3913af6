"""The Context that a served handler gets. It builds nothing that the handler does not ask for."""

from __future__ import annotations

from functools import cached_property

import ts
from torchd_worker import results, wire
from torchd_worker.runner import Raised
from ts.context import Context, RequestProcessor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Sequence

    from torchd_worker.otf_socket import OtfSocket
    from torchd_worker.outbox import Outbox
    from torchd_worker.spec import Spec
    from ts.metrics.metric_cache import MetricCache


class _LazyProcessor(RequestProcessor):
    def __init__(self, request: wire.Request) -> None:
        super().__init__({})
        del self._request_header  # which uncovers the property
        self._request = request

    @cached_property
    def _request_header(self) -> dict[str, Any]:  # type: ignore[override]
        return wire.request_headers(self._request)


class ServedContext(Context):
    """Each cached property stands in for a plain attribute, and can be assigned like one."""

    def __init__(self, spec: Spec, encoder: results.Encoder, outbox: Outbox) -> None:
        super().__init__(
            spec.model_name,
            spec.model_dir,
            spec.manifest,
            spec.batch_size,
            spec.gpu_id,
            ts.__version__,
            spec.limit_max_image_pixels,
            model_yaml_config=spec.model_config,
        )
        del self.metrics
        self._is_stepped = spec.mode == "steps"
        self._metrics_catalog = spec.metrics
        self._outbox = outbox
        self._encoder = encoder
        # One value, so that a handler's thread never sees parts of two calls.
        self._call: tuple[int, Sequence[int], list[wire.Request]] = (0, (), [])

    def _begin(self, batch_id: int, indexes: Sequence[int], requests: list[wire.Request]) -> None:
        """Before each call of the handler. `indexes` place `requests` in their batch."""
        self._call = batch_id, indexes, requests
        attributes = self.__dict__
        attributes.pop("request_ids", None)
        attributes.pop("request_processor", None)

    @cached_property
    def request_ids(self) -> dict[int, str]:  # type: ignore[override]
        return dict(enumerate(map(wire.request_id, self._call[2])))

    @cached_property
    def request_processor(self) -> list[RequestProcessor]:  # type: ignore[override]
        return [_LazyProcessor(request) for request in self._call[2]]

    @cached_property
    def metrics(self) -> MetricCache:
        from ts.metrics.metric_cache_yaml_impl import MetricsCacheYamlImpl

        return MetricsCacheYamlImpl.served(self, self._outbox, self._metrics_catalog)

    @property
    def cl_socket(self) -> OtfSocket:
        from torchd_worker.otf_socket import OtfSocket

        return OtfSocket(self)

    def _fail_alone(self, error: Exception) -> Raised:
        return Raised(error)

    def _send_intermediate(self, outputs: dict[str, object], message: str, code: int) -> None:
        batch_id, indexes, requests = self._call
        places = {wire.request_id(request): place for place, request in enumerate(requests)}
        # In an envelope the processors follow the handler's rows, not the batch's requests.
        rows = {request_id: row for row, request_id in self.request_ids.items()}
        chunks = []
        for request_id, output in outputs.items():
            place = places.get(request_id)
            if place is None:
                raise ValueError(f"request {request_id!r} is not in the batch that is running")
            index = indexes[place]
            if code == 200:
                processor = self.request_processor[rows.get(request_id, place)]
                chunks.append(self._encoder.chunk(index, output, processor, requests[place][4]))
            else:
                chunks.append(results.refusal(index, code, message))
        self._outbox.send_partial(batch_id, chunks)
