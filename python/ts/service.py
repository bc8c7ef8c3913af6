"""Runs a loaded handler on batches with no server, for its unit tests. See `ts.model_loader`."""

from __future__ import annotations

import logging
import os
import time

from ts import __version__
from ts.context import Context, RequestProcessor
from ts.metrics import _common
from ts.protocol.otf_message_handler import create_predict_response
from ts.utils.util import PredictionException

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterable

__all__ = ["PredictionException", "Service", "emit_metrics"]

PREDICTION_METRIC = "PredictionTime"

logger = logging.getLogger(__name__)


class _SocketContext(Context):
    """Streams OTF replies to whatever the test gave to `set_cl_socket`."""

    cl_socket: Any = None

    def _send_intermediate(self, outputs: dict[str, object], message: str, code: int) -> None:
        if self.cl_socket is None:
            raise RuntimeError("a Service streams to a socket: give it one with set_cl_socket")
        ids = {i: name for i, name in (self.request_ids or {}).items() if name in outputs}
        chunks = [outputs.get(name) for name in (self.request_ids or {}).values()]
        self.cl_socket.sendall(create_predict_response(chunks, ids, message, code, self, True))


class Service:
    def __init__(
        self,
        model_name: str,
        model_dir: str,
        manifest: dict[str, Any] | None,
        entry_point: Any,
        gpu: int | None,
        batch_size: int,
        limit_max_image_pixels: bool = True,
        metrics_cache: Any = None,
    ) -> None:
        config = None
        if config_file := (manifest or {}).get("model", {}).get("configFile"):
            from ts.utils.util import get_yaml_config

            config = get_yaml_config(os.path.join(model_dir, config_file))
        if metrics_cache is None:
            from ts.metrics.metrics_store import MetricsStore

            metrics_cache = MetricsStore({}, model_name)
        self._entry_point = entry_point
        self._context = _SocketContext(
            model_name,
            model_dir,
            manifest,
            batch_size,
            gpu,
            __version__,
            limit_max_image_pixels,
            metrics_cache,
            config,
        )

    @property
    def context(self) -> Context:
        return self._context

    def set_cl_socket(self, cl_socket: Any) -> None:
        self._context.cl_socket = cl_socket

    @staticmethod
    def retrieve_data_for_inference(
        batch: list[dict[str, Any]] | None,
    ) -> tuple[list[RequestProcessor], list[dict[str, Any]], dict[int, str]]:
        """From the requests of `retrieve_msg` to their headers, rows and ids."""
        if batch is None:
            raise ValueError("Received invalid inputs")
        processors, rows = [], []
        for request in batch:
            inputs = request["parameters"]
            headers: dict[str, Any] = {
                p["name"]: {"content-type": p["contentType"]} for p in inputs
            }
            for header in request.get("headers") or ():
                headers[header["name"].decode()] = header["value"].decode()
            processors.append(RequestProcessor(headers))
            rows.append({p["name"]: p["value"] for p in inputs})
        return processors, rows, dict(enumerate(r["requestId"].decode() for r in batch))

    def predict(self, batch: list[dict[str, Any]]) -> bytearray:
        """The OTF reply. A handler's exception is logged, and becomes its status."""
        from torchd_worker.errors import is_out_of_memory

        context = self._context
        context.request_processor, rows, ids = self.retrieve_data_for_inference(batch)
        context.request_ids = context.metrics.request_ids = ids
        began = time.perf_counter()
        try:
            outputs = self._entry_point(rows, context)
        except PredictionException as error:
            return create_predict_response(None, ids, error.message, error.error_code)
        except Exception as error:
            logger.warning("The handler failed", exc_info=True)
            if is_out_of_memory(error):
                return create_predict_response(None, ids, "Out of resources", 507)
            return create_predict_response(None, ids, "Prediction failed", 503)
        if not isinstance(outputs, list):
            return create_predict_response(None, ids, "Invalid model predict output", 503)
        if len(outputs) != len(rows):
            return create_predict_response(None, ids, "number of batch response mismatched", 503)
        context.metrics.add_time(PREDICTION_METRIC, round((time.perf_counter() - began) * 1000, 2))
        return create_predict_response(outputs, ids, "Prediction success", 200, context)


def emit_metrics(metrics: Iterable[object] | None) -> None:
    """In a worker, the server reads each from the log, and counts it like any other."""
    for metric in metrics or ():
        _common.emit(metric)
