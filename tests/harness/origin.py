"""A web server on loopback for models to be downloaded from, and S3's signature."""

import hashlib
import hmac
import http.server
import threading
import urllib.parse

NO_AWS = dict.fromkeys(
    f"AWS_{name}"
    for name in (
        "ACCESS_KEY_ID",
        "SECRET_ACCESS_KEY",
        "SESSION_TOKEN",
        "REGION",
        "DEFAULT_REGION",
        "ENDPOINT_URL",
        "ENDPOINT_URL_S3",
        "CA_BUNDLE",
    )
)
NO_PROXY = {"no_proxy": "*"}


def s3_authorization(method, target, headers, key_id, secret, region):
    """The Authorization header over `headers`, whose names are in lower case."""
    url = urllib.parse.urlsplit(target)
    names = sorted(headers)
    canonical = [
        method,
        url.path,
        "&".join(sorted(url.query.split("&"))),
        "".join(f"{name}:{headers[name]}\n" for name in names),
        ";".join(names),
        headers["x-amz-content-sha256"],
    ]
    scope = [headers["x-amz-date"][:8], region, "s3", "aws4_request"]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    text = "\n".join(["AWS4-HMAC-SHA256", headers["x-amz-date"], "/".join(scope), digest])
    key = f"AWS4{secret}".encode()
    for part in [*scope, text]:
        key = hmac.digest(key, part.encode(), "sha256")
    return (
        f"AWS4-HMAC-SHA256 Credential={key_id}/{'/'.join(scope)}, "
        f"SignedHeaders={';'.join(names)}, Signature={key.hex()}"
    )


def redirect(to):
    return lambda request: request.reply(302, b"moved", Location=to)


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        origin = self.server
        origin.requests.append(self)
        content = origin.paths.get(self.path.partition("?")[0])
        if content is None:
            self.reply(404, b"<Error><Code>NoSuchKey</Code></Error>")
        elif callable(content):
            content(self)
        else:
            self.send_file(content)

    def do_HEAD(self):
        self.do_GET()

    def send_file(self, content):
        tag = f'"{hashlib.sha256(content).hexdigest()}"'
        if self.headers["If-None-Match"] == tag:
            self.reply(304)
        else:
            self.reply(200, content, ETag=tag)

    def reply(self, status, body=b"", **headers):
        self.status = status
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *args):
        pass


class Origin(http.server.ThreadingHTTPServer):
    """`paths` maps a path to its bytes, or to a function that answers the request."""

    request_queue_size = 64

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.paths = {}
        self.requests = []
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def held(self, content):
        """Sends half of `content`, and the rest once `released` is set."""

        def answer(request):
            half = len(content) // 2
            request.reply(200, content[:half], **{"Content-Length": len(content)})
            self.released.wait(50)
            request.wfile.write(content[half:])

        return answer

    def handle_error(self, request, client_address):
        """Clients hang up in these tests."""

    def server_close(self):
        self.released.set()
        self.shutdown()
        super().server_close()
