"""grpcio's stubs for TorchServe's services, and a bare HTTP/2 client for what stubs never send."""

import json
import os
import socket
import struct
import sys
from unittest import mock

import h2.connection
import h2.events

from harness.files import ROOT

# Tests start processes, at each of which gRPC would otherwise try to park its threads.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
import grpc

with mock.patch("sys.path", [str(ROOT / "tests/harness/protos"), str(ROOT / "proto"), *sys.path]):
    inference, inference_stubs = grpc.protos_and_services("ts_inference.proto")
    management, management_stubs = grpc.protos_and_services("torchserve_management.proto")

Code = grpc.StatusCode
INFERENCE = "/org.pytorch.serve.grpc.inference.InferenceAPIsService/"
OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]


def grpc_port(server):
    return server.port + 3


def channel(port, options=(), credentials=None, **more):
    target, options = f"127.0.0.1:{port}", [*OPTIONS, *options]
    if credentials:
        return grpc.secure_channel(target, credentials, options, **more)
    return grpc.insecure_channel(target, options, **more)


def predictor(server, **options):
    return inference_stubs.InferenceAPIsServiceStub(channel(grpc_port(server), **options))


def manager(server, **options):
    return management_stubs.ManagementAPIsServiceStub(channel(grpc_port(server) + 1, **options))


def ask(model, body, **fields):
    """A request whose input `body` is these bytes, or else this as JSON."""
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return inference.PredictionsRequest(model_name=model, input={"body": body}, **fields)


def failure(call, *args, **options):
    """The code and details of a call that must fail."""
    try:
        answer = call(*args, **options)
        if hasattr(answer, "__next__"):
            answer = list(answer)
    except grpc.RpcError as error:
        return error.code(), error.details()
    raise AssertionError(f"the call succeeded, with {answer}")


def framed(message, flag=0):
    body = message if isinstance(message, bytes) else message.SerializeToString()
    return struct.pack(">BI", flag, len(body)) + body


class Bare:
    """One connection. It reads only when asked, and opens no window by itself."""

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=20)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.h2 = h2.connection.H2Connection()
        self.h2.initiate_connection()
        # h2 takes nothing after a GOAWAY, though the calls before it go on.
        machine = self.h2.state_machine
        process, goaway = machine.process_input, h2.connection.ConnectionInputs.RECV_GOAWAY
        machine.process_input = lambda what: [] if what == goaway else process(what)
        self.events = []
        self.flush()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def flush(self):
        self.socket.sendall(self.h2.data_to_send())

    def call(self, method, data=b"", end=True, **headers):
        stream = self.h2.get_next_available_stream_id()
        head = {":method": "POST", ":scheme": "http", ":authority": "a", ":path": method}
        head.update({"content-type": "application/grpc", "te": "trailers"})
        head.update({name.replace("_", "-"): value for name, value in headers.items()})
        self.h2.send_headers(stream, list(head.items()))
        self.send(stream, data, end)
        return stream

    def send(self, stream, data, end=False):
        self.h2.send_data(stream, data, end_stream=end)
        self.flush()

    def upload(self, stream, data):
        """Of any size, as the server's windows allow."""
        while data:
            room = min(self.h2.local_flow_control_window(stream), self.h2.max_outbound_frame_size)
            if room:
                self.send(stream, data[:room], end=room >= len(data))
                data = data[room:]
            else:
                assert self.read()

    def sync(self):
        """Waits until the server has read all that was sent."""
        self.h2.ping(bytes(8))
        self.flush()
        self.events.remove(self.wait(h2.events.PingAckReceived))

    def read(self):
        """False once the server has closed."""
        data = self.socket.recv(1 << 16)
        self.events += self.h2.receive_data(data)
        return bool(data)

    def wait(self, kind, stream=None):
        while True:
            for event in self.events:
                if isinstance(event, kind) and stream in (None, getattr(event, "stream_id", 0)):
                    return event
            assert self.read(), f"the connection ended before {kind.__name__}"

    def result(self, stream):
        """The stream's headers and trailers, and its data."""
        self.wait(h2.events.StreamEnded, stream)
        own = [event for event in self.events if getattr(event, "stream_id", 0) == stream]
        headers = {k.decode(): v.decode() for e in own for k, v in getattr(e, "headers", [])}
        return headers, b"".join(getattr(event, "data", b"") for event in own)
