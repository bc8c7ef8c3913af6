"""Remakes docs/console.png: the overview, after a minute of real requests to the examples."""

import math
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import ROOT, Server, free_ports, write_model
from harness.files import build_library

from browser.chromium import Page, chromium

EXAMPLES = ROOT / "examples"
SECONDS = 62
CLIENTS_EACH = 12


def make_models(folder):
    mnist = EXAMPLES / "mnist"
    files = {"weights.bin": (mnist / "weights.bin").read_bytes()}
    config = (mnist / "model-config.yaml").read_text()
    write_model(folder / "mnist", None, config=config, files=files, serializedFile="mnist.so")
    build_library(folder / "mnist/mnist.so", mnist / "mnist.c", "-O2")
    echo = (EXAMPLES / "echo/handler.py").read_text()
    for version, workers in (("1.0", 2), ("2.0", 1)):
        config = f"minWorkers: {workers}"
        write_model(folder / version, echo, name="echo", version=version, config=config)
    return [EXAMPLES / "digits/digits.onnx", *(folder / name for name in ("mnist", "1.0", "2.0"))]


def send(server, model, body, period, end):
    """Clients of one model wake together, so that batches form, and their pace comes in waves."""
    while (now := time.monotonic()) < end:
        assert server.predict(model, body).status == 200
        beat = int(now / 0.05) + 1
        while hash((beat, period)) % 100 > 55 + 40 * math.sin(2 * math.pi * beat * 0.05 / period):
            beat += 1
        time.sleep(max(0, beat * 0.05 - time.monotonic()))


def photograph(server, page):
    requests = [
        ("digits", (EXAMPLES / "digits/seven.json").read_bytes(), 41),
        ("mnist", (EXAMPLES / "mnist/seven.png").read_bytes(), 23),
        ("echo", b"hello", 67),
    ]
    page.emulate(width=1200, height=640, scale=1.5)
    page.open(server)
    end = time.monotonic() + SECONDS + 10
    with ThreadPoolExecutor(CLIENTS_EACH * len(requests)) as pool:
        clients = [pool.submit(send, server, *each, end) for each in requests * CLIENTS_EACH]
        time.sleep(SECONDS + 5)
        page.driver.save_screenshot(ROOT / "docs/console.png")
        for client in clients:
            client.result()


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_ports()
        flags = ["--port", port, "--batch-size", 8]
        server = Server(folder, ["serve", *flags, *make_models(folder)], port)
        try:
            server.wait_ready()
            with chromium(folder) as driver:
                photograph(server, Page(driver))
        finally:
            server.stop()


if __name__ == "__main__":
    main()
