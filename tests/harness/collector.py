"""An OTLP/HTTP collector on loopback, which decodes with OpenTelemetry's own messages."""

import gzip
import http.server
import os
import threading

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harness.client import wait_until


def attributes_of(message):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in message.attributes}


class Caller:
    """A client's span, and the header that makes it a request's parent."""

    def __init__(self, flags="01"):
        self.trace_id, self.span_id = os.urandom(16), os.urandom(8)
        self.traceparent = f"00-{self.trace_id.hex()}-{self.span_id.hex()}-{flags}"
        self.headers = {"traceparent": self.traceparent}


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_POST(self):
        collector = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        export = ExportTraceServiceRequest.FromString(body)
        answer = collector.answers.pop(0) if collector.answers else (200, {}, b"")
        collector.posts.append((self.path, self.headers, export))
        if answer == "hang":
            collector.closing.wait(50)
            return
        status, headers, content = answer
        if status == 200:
            collector.spans.extend(export.resource_spans[0].scope_spans[0].spans)
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *args):
        pass


class Collector(http.server.ThreadingHTTPServer):
    """The next posts get `answers`, each (status, headers, body) or "hang". Later ones succeed."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.answers, self.posts, self.spans = [], [], []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def trace(self, trace_id):
        """All its spans, in the order of their ending, which the server's is the last of."""

        def ended():
            spans = [span for span in self.spans if span.trace_id == trace_id]
            return any(span.kind == span.SPAN_KIND_SERVER for span in spans) and spans

        return wait_until(ended, "the trace")

    def handle_error(self, request, client_address):
        """Clients hang up in these tests."""

    def server_close(self):
        self.closing.set()
        self.shutdown()
        super().server_close()
