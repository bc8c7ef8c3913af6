"""A LitServe server. It takes no raw body, so each travels as text in JSON."""

import os
from typing import Any

import litserve

from bench.peers import text, work

BATCH_SIZE = int(os.environ["BENCH_BATCH_SIZE"])


class Api(litserve.LitAPI):
    def setup(self, device: str) -> None:
        self._work = text.around(work.load())

    def decode_request(self, request):  # type: ignore[no-untyped-def]  # it acts on annotations
        return request["body"]

    def batch(self, inputs: list[str]) -> list[str]:
        return inputs

    def predict(self, data: Any) -> Any:
        return self._work(data) if BATCH_SIZE > 1 else self._work([data])[0]

    def encode_response(self, output):  # type: ignore[no-untyped-def]
        return output


if __name__ == "__main__":
    delay_s = int(os.environ["BENCH_DELAY_MS"]) / 1000 if BATCH_SIZE > 1 else 0
    server = litserve.LitServer(
        Api(max_batch_size=BATCH_SIZE, batch_timeout=delay_s),
        accelerator="cpu",
        workers_per_device=int(os.environ["BENCH_WORKERS"]),
        fast_queue=True,
    )
    server.run(
        host="127.0.0.1",
        port=os.environ["BENCH_PORT"],
        num_api_servers=1,
        log_level="error",
        generate_client_file=False,
    )
