"""A call, the client that makes it, and the answer as it is compared."""

import http.client
import json
import socket
from dataclasses import dataclass, field

INFERENCE, MANAGEMENT, METRICS = range(3)
FORM = "application/x-www-form-urlencoded"
JSON = "application/json"
CUT_OFF = "the connection ended in mid-stream"


@dataclass(frozen=True)
class Call:
    role: int
    method: str
    path: str
    body: bytes | str | None = field(default=None, repr=False)
    # A value may name one of the server's own keys, as in "Bearer {inference}".
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    # The whole message, where it is not one that a client library would write.
    verbatim: str | None = None


@dataclass
class Answer:
    status: int
    reason: str
    # By lower-case name.
    headers: dict[str, str]
    # A stream is the tuple of its chunks. Else it is parsed if typed as JSON, or the exact bytes.
    body: object

    @property
    def message(self):
        return self.body.get("message") if isinstance(self.body, dict) else None

    @property
    def descriptions(self):
        return self.body if isinstance(self.body, list) else []


def call(role, line, body=None, content_type=None, headers=()):
    typed = {"Content-Type": content_type} if content_type else {}
    return Call(role, *line.split(), body, {**typed, **dict(headers)})


def infer(*args, **options):
    return call(INFERENCE, *args, **options)


def manage(*args, **options):
    return call(MANAGEMENT, *args, **options)


def scrape(*args, **options):
    return call(METRICS, *args, **options)


def verbatim(message):
    return Call(INFERENCE, *message.split()[:2], verbatim=message)


def _message(call, keys):
    if call.verbatim:
        return call.verbatim.encode()
    body = call.body.encode() if isinstance(call.body, str) else call.body or b""
    headers = {"Host": "localhost", "Content-Length": str(len(body)), **call.headers}
    lines = [f"{name}: {value.format_map(keys)}" for name, value in headers.items()]
    return "\r\n".join([f"{call.method} {call.path} HTTP/1.1", *lines, "", ""]).encode() + body


def _chunks(reader):
    """Apart, as clients take each for one message; http.client would join them."""
    try:
        while size := int(reader.readline(), 16):
            yield reader.read(size + 2)[:-2]
    except (ConnectionError, ValueError):
        yield CUT_OFF


def ask(port, call, keys=None, tls=None):
    """`tls` is an SSLContext, or None for plain HTTP."""
    plain = socket.create_connection(("127.0.0.1", port), timeout=100)
    with tls.wrap_socket(plain, server_hostname="127.0.0.1") if tls else plain as connection:
        connection.sendall(_message(call, keys or {}))
        with http.client.HTTPResponse(connection, method=call.method) as response:
            response.begin()
            body = tuple(_chunks(response.fp)) if response.chunked else response.read()
    headers = {name.lower(): ", ".join(response.headers.get_all(name)) for name in response.headers}
    # A workflow with one end answers with that node's bytes, whatever they are.
    is_output = call.path.startswith("/wfpredict/") and not body.endswith(b"\n")
    if headers.get("content-type") == JSON and body and not is_output:
        # The layout is the same on both, and is checked here since parsing hides it.
        assert body.endswith(b"\n") and (body.count(b"\n") > 1 or len(body) < 4), body
        body = json.loads(body) if body.strip() else body
    # It follows from the body, which was read by it.
    if "content-length" in headers:
        headers["content-length"] = "that of the body"
    return Answer(response.status, response.reason, headers, body)
