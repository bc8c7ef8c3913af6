"""Usage: demo.py TORCHD. Serves the example model, asks it one question, and stops."""

import contextlib
import http.client
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/digits"
DEFAULT_PORT = 8080
DEADLINE_S = 30
SHADES = " .:+*#@"
DARKEST = 16
WIDTH = 8


class DemoError(Exception):
    pass


def free_port() -> int:
    """The default if it can be had. The server also takes the next two."""
    for first in range(DEFAULT_PORT, DEFAULT_PORT + 1000, 10):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            for port in range(first, first + 3):
                probe = stack.enter_context(socket.socket())
                # As the server does, so that the last run's closed connections do not count.
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind(("127.0.0.1", port))
            return first
    raise DemoError("found no free port")


def ask(port: int, path: str, body: bytes | None = None) -> tuple[int, str]:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, DEADLINE_S)) as client:
        client.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
        response = client.getresponse()
        return response.status, response.read().decode().strip()


def wait_until_ready(server: "subprocess.Popen[bytes]", port: int) -> None:
    deadline = time.monotonic() + DEADLINE_S
    while server.poll() is None:
        with contextlib.suppress(ConnectionError):
            if ask(port, "/v2/health/ready")[0] == 200:
                return
        if time.monotonic() > deadline:
            raise DemoError(f"the server was not ready after {DEADLINE_S} s")
        time.sleep(0.01)
    raise DemoError(f"the server exited with status {server.returncode}")


def stop(server: "subprocess.Popen[bytes]") -> None:
    server.terminate()
    try:
        server.wait(DEADLINE_S)
    except subprocess.TimeoutExpired:
        server.kill()
        server.wait()


@contextlib.contextmanager
def serving(command: list[str], port: int) -> Iterator[None]:
    """The server's own output is shown only if something goes wrong."""
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            try:
                wait_until_ready(server, port)
                yield
            finally:
                stop(server)
            if server.returncode != 0:
                raise DemoError(f"the server stopped with status {server.returncode}")
        except Exception:
            log.seek(0)
            sys.stderr.write(log.read().decode(errors="replace"))
            raise


def picture(pixels: list[int]) -> str:
    # Two characters a pixel make it about square.
    cells = [2 * SHADES[round(value / DARKEST * (len(SHADES) - 1))] for value in pixels]
    rows = ("".join(cells[start : start + WIDTH]) for start in range(0, len(cells), WIDTH))
    return "\n".join(f"    {row}".rstrip() for row in rows)


def main(torchd: str) -> None:
    port = free_port()
    model, image = (os.path.relpath(EXAMPLE / name) for name in ("digits.onnx", "seven.json"))
    command = [torchd, "serve", model, *([] if port == DEFAULT_PORT else ["--port", str(port)])]
    body = Path(image).read_bytes()
    with serving(command, port):
        status, answer = ask(port, "/predictions/digits", body)
        if status != 200:
            raise DemoError(f"the server answered {status}: {answer}")

    outputs = json.loads(answer)
    label = outputs["label"][0]
    print(f"\nStarted torchd on {model}, and sent it {image}:\n")
    print(picture(json.loads(body)[0]))
    print(f"\nIt answered:\n\n    {answer}")
    print(f"\nThat is a {label}, with probability {outputs['probabilities'][0][label]:.3f}.")
    print(f"\nThe server has stopped. To try it yourself, run\n\n    {shlex.join(command)}")
    print("\nand in another terminal\n")
    print(f"    curl http://127.0.0.1:{port}/predictions/digits -d {shlex.quote('@' + image)}\n")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main(sys.argv[1])
    except (DemoError, OSError, http.client.HTTPException) as error:
        sys.exit(f"demo: {error}")
    except KeyboardInterrupt:
        sys.exit("demo: interrupted")
