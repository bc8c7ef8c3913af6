"""torchd models and torchd predict, against a running server."""

import http.server
import json
import os
import shlex
import signal
import socket
import subprocess
import threading

import pytest
from harness import TORCHD, Server, free_ports, write_model
from harness.commands import run_program
from harness.keys import make_identity
from harness.puppet import Puppet, send_raw, wait_queued
from harness.server import torchd_env
from harness.terminal import Terminal, run_on_terminal

MIRROR = """
import json
from ts.handler_utils.utils import send_intermediate_predict_response as send

def handle(rows, context):
    if rows is None:
        return None
    body = rows[0]["body"]
    if isinstance(body, dict) and "hex" in body:
        for piece in body["hex"][:-1]:
            send([bytes.fromhex(piece)], context.request_ids, "", 200, context)
        return [bytes.fromhex(body["hex"][-1])]
    kind = context.get_request_header(0, "Content-Type")
    return [f"{context.manifest['model']['modelVersion']} {kind} {type(body).__name__} {len(body)}"]
"""
ODD_NAME = "a b?#%\x1b[2J"
KEY = "0123456789abcdefghijklmnop"


def torchd(folder, line, *args, env=None, status=0, stdin=""):
    """Standard output, or standard error if it is to fail."""
    done = run_program(TORCHD, folder, [*shlex.split(line), *args], env, input=stdin)
    assert done.returncode == status, done.stderr
    assert not (done.stdout if status else done.stderr)
    return done.stderr if status else done.stdout


def rows_of(table):
    return [line.split(None, 6) for line in table.splitlines()]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("remote"), free_ports()
    puppet = Puppet(folder)
    models = [
        puppet.path,
        f"mirror={write_model(folder / 'one', MIRROR, version='1.0')}",
        f"mirror={write_model(folder / 'two', MIRROR, version='2.0')}",
    ]
    server = Server(folder, ["serve", "--port", port, "--grpc-port", port + 3, *models], port)
    server.puppet = puppet
    try:
        server.wait_ready()
        yield server
    finally:
        server.stop()


@pytest.fixture
def stand_in():
    """Another program's HTTP server, which gives `answer` and notes each request's key."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.keys.append(self.headers["Authorization"])
            status, headers, body = server.answer
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.keys, server.answer = [], (200, {}, b'{"models": []}')
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_models_has_a_row_for_each_version_with_its_queue(shared, tmp_path):
    with send_raw(shared.port, {"tag": "q", "hold": "q"}):
        shared.puppet.wait_started("q")
        with send_raw(shared.port, {}):
            wait_queued(shared, 1)
            table = torchd(tmp_path, "models --port", shared.port)
            shared.puppet.set("q")
    assert rows_of(table) == [
        ["MODEL", "VERSION", "STATE", "WORKERS", "QUEUE", "RUNTIME", "LAST ERROR"],
        ["mirror", "1.0*", "READY", "1/1", "0", "python", "-"],
        ["mirror", "2.0", "READY", "1/1", "0", "python", "-"],
        ["puppet", "1.0", "READY", "1/1", "1", "python", "-"],
    ]


def test_models_as_json_is_the_servers_description(shared, tmp_path):
    env = {"TORCHD_MANAGEMENT_URL": f" localhost:{shared.port + 1}/\r\n"}
    first, second = json.loads(torchd(tmp_path, "models mirror --json", env=env))
    assert (first["defaultVersion"], second["defaultVersion"]) == (True, False)
    assert set(first) - set(shared.describe("mirror")) == {"defaultVersion"}


def test_models_reads_every_page(start, store, tmp_path):
    write_model(store / "m", MIRROR)
    server = start(config="default_workers_per_model=0")
    done = run_program(TORCHD, tmp_path, ["models", "--port", server.port])
    assert (done.returncode, done.stderr) == (0, "The server has no models.\n")
    names = [f"m{number:03}" for number in range(200)]
    for name in names:
        assert server.manage("POST", f"/models?url=m&model_name={name}").status == 200
    rows = rows_of(torchd(tmp_path, "models --port", server.port))[1:]
    assert [row[:4] for row in rows] == [[name, "1.0", "STOPPED", "0/0"] for name in names]


def test_failed_model_shows_its_error_as_text(start, store, tmp_path):
    write_model(store / "m", "raise OSError('no \\x1b[31mweights ' + 'x' * 200)")
    server = start("--models", f"{ODD_NAME}=m")
    server.wait_log("weights")
    command = [TORCHD, "models", "--port", server.port]
    assert server.predict("a%20b%3F%23%25%1B%5B2J", b"").status == 503
    listed = run_on_terminal(tmp_path, command, columns=120)
    assert "\x1b[31mFAILED" in listed.raw and "\x1b[2J" not in listed.raw
    assert listed.lines[1].startswith("a b?#%\\x1b[2J  1.0      FAILED  0/1")
    assert len(listed.lines[1]) == 120 and listed.lines[1].endswith("...")
    detail = torchd(tmp_path, "models --port", server.port, ODD_NAME)
    assert "\nWORKER  VERSION" in detail and "Traceback (most recent call last)" in detail
    assert "no \\x1b[31mweights " + "x" * 200 in detail and "\x1b" not in detail
    refusal = torchd(tmp_path, "predict -d x --port", server.port, ODD_NAME, status=1)
    assert "answered 503" in refusal and "weights" in refusal and "\x1b" not in refusal


def test_model_that_could_not_be_registered_is_listed(start, store, tmp_path):
    (store / "torn.mar").write_bytes(b"PK\3\4")
    server = start("--models", "torn=torn.mar")
    (row,) = rows_of(torchd(tmp_path, "models --port", server.port))[1:]
    assert row[:3] == ["torn", "-", "FAILED"] and "torn.mar" in row[6]
    assert "torn.mar" in torchd(tmp_path, "models torn --port", server.port, status=1)


@pytest.mark.parametrize(
    ("line", "stdin", "seen"),
    [
        ("a.json", "", "1.0 application/json list 3"),
        ("A.JPG --version 2.0", "", "2.0 image/jpeg bytearray 4"),
        ("blob", "", "1.0 application/octet-stream bytearray 4"),
        ("a.json --content-type text/csv", "", "1.0 text/csv str 9"),
        ("a.json --content-type ''", "", "1.0 None bytearray 9"),
        ("--data '{\"a\": 1}'", "", "1.0 application/json dict 1"),
        ("--data '[not JSON'", "", "1.0 text/plain str 9"),
        ("-d 42", "", "1.0 text/plain str 2"),
        ("-", "héllo", "1.0 text/plain str 5"),
        ("", "[1, 2]", "1.0 application/json list 2"),
    ],
)
def test_predict_sends_the_body_with_a_type(shared, tmp_path, line, stdin, seen):
    (tmp_path / "a.json").write_text("[1, 2, 3]")
    for name in ("A.JPG", "blob"):
        (tmp_path / name).write_bytes(b"\xff\xd8\0\1")
    assert torchd(tmp_path, f"predict mirror {line} --port {shared.port}", stdin=stdin) == seen


def predict_bytes(server, *pieces):
    order = json.dumps({"hex": [piece.hex() for piece in pieces]})
    return [TORCHD, "predict", "mirror", "--port", server.port, "--data", order]


def test_binary_answer_reaches_a_file_or_a_pipe_and_never_a_terminal(shared, tmp_path):
    picture = b"\x89PNG\r\n\x1a\n\0\x1b[2J"
    command = list(map(str, predict_bytes(shared, picture)))
    assert subprocess.run(command, capture_output=True, check=True).stdout == picture
    refused = run_on_terminal(tmp_path, command)
    assert refused.process.returncode == 1
    assert "PNG" not in refused.raw and "--output FILE" in refused.raw
    kept = run_on_terminal(tmp_path, [*command, "-o", "out.png"])
    assert (kept.process.returncode, kept.lines) == (0, [])
    assert (tmp_path / "out.png").read_bytes() == picture


def test_terminal_gets_text_that_cannot_act_on_it(shared, tmp_path):
    command = predict_bytes(shared, b"caf\xc3", b"\xa9\r", b"\n\x1b]0;x\x07 \xc2", b"\x9b\rend")
    shown = run_on_terminal(tmp_path, command)
    assert shown.raw.endswith("\r\n")
    assert shown.lines == ["café", "\\x1b]0;x\\x07 \\xc2\\x9b\\x0dend"]


def test_stream_is_printed_as_it_comes_and_ctrl_c_ends_it(shared, tmp_path):
    order = json.dumps({"chunks": ["first"], "hold": "stream"})
    command = [TORCHD, "predict", "puppet", "--port", shared.port, "-d", order]
    with Terminal(tmp_path, command) as terminal:
        terminal.wait_for("first")
        terminal.type("\x03")
        assert terminal.wait() == -signal.SIGINT
    shared.puppet.set("stream")


def test_closed_pipe_ends_it_quietly(shared, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    for command in (predict_bytes(shared, b"x"), [TORCHD, "models", "--port", shared.port]):
        done = subprocess.run(
            list(map(str, command)), env=torchd_env(tmp_path), stdout=writer, stderr=subprocess.PIPE
        )
        assert (done.returncode, done.stderr) == (-signal.SIGPIPE, b"")
    os.close(writer)


def test_output_file_that_is_replaced_keeps_its_mode(shared, tmp_path):
    out = tmp_path / "out"
    out.touch(0o600)
    torchd(tmp_path, "predict mirror -d x -o out --port", shared.port)
    assert (out.read_text(), out.stat().st_mode & 0o777) == ("1.0 text/plain str 1", 0o600)


def test_failure_leaves_the_output_file_as_it_was(shared, tmp_path):
    (tmp_path / "out").write_text("old")
    line = f"predict puppet -o out --port {shared.port} -d"
    refusal = torchd(tmp_path, line, '{"raise": "too blue"}', status=1)
    assert refusal.startswith("torchd: the server answered 500: ") and "too blue" in refusal
    cut = torchd(tmp_path, line, '{"chunks": ["a"], "raise": "x"}', status=1)
    assert "the answer was cut off" in cut
    assert (tmp_path / "out").read_text() == "old"


def test_silent_server_is_given_up(shared, tmp_path):
    line = f"predict puppet --timeout 0.2 --port {shared.port} -d"
    message = torchd(tmp_path, line, '{"hold": "silence"}', status=1)
    shared.puppet.set("silence")
    assert "was silent for 0.2 s; --timeout" in message


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("models --url 127.0.0.1:{inference}", 1, "is not a server's management API"),
        ("models --url 127.0.0.1:{metrics}", 1, "is not a server's management API"),
        ("predict mirror -d x --url 127.0.0.1:{management}", 1, "is not a server's inference API"),
        ("predict mirror -d x --url 127.0.0.1:{grpc}", 1, "This port speaks gRPC"),
        ("models --url https://127.0.0.1:{management}", 1, "does not speak TLS"),
        ("models --url http://me:secret@127.0.0.1:{closed}", 1, "nothing listens at http://***@"),
        ("models --url unix:none", 1, "nothing listens at unix:none"),
        ("models mirorr --port {inference}", 1, "404: Model not found: mirorr"),
        ("predict mirror -v 3 -d x --port {inference}", 1, "'torchd models' lists"),
        ("predict mirror hello --port {inference}", 1, "put --data before it"),
        ("predict mirror -d x -o none/a --port {inference}", 1, "cannot write in none"),
        ("models --key-file none --port {inference}", 1, "none"),
        ("predict mirror a -d x --port {inference}", 2, "not both"),
        ("predict models/m.onnx -d x --port {inference}", 2, "not a path"),
        ("models --url ftp://127.0.0.1:{closed}", 2, "--url takes an address"),
        ("models --url {closed}", 2, "--url takes an address"),
        ("models --url 127.0.0.1:{closed} --port {closed}", 2, "not both"),
        ("predict m -d x --url 127.0.0.1:{closed}/predictions/m", 2, "without /predictions/MODEL"),
        ("models --port 0", 2, "--port takes a number"),
        ("models --timeout 5s --port {inference}", 2, "--timeout takes seconds"),
        ("models --insecure --port {inference}", 2, "needs a --url that starts with https://"),
    ],
)
def test_wrong_call_is_explained(shared, tmp_path, line, status, message):
    names = ["inference", "management", "metrics", "grpc"]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ports = {name: shared.port + at for at, name in enumerate(names)}
        line = line.format(**ports, closed=closed.getsockname()[1])
        assert message in torchd(tmp_path, line, status=status)


def test_key_comes_from_the_flag_the_variable_or_the_folder(start, store, tmp_path):
    write_model(store / "mirror", MIRROR)
    server = start("--models", "mirror", flags=())
    (elsewhere := tmp_path / "elsewhere").mkdir()
    keys = json.loads((tmp_path / "key_file.json").read_text())
    for line, api in [("models", "management"), ("predict mirror -d x", "inference")]:
        line, variable = f"{line} --port {server.port}", f"TORCHD_{api.upper()}_KEY"
        assert "1.0" in torchd(tmp_path, line)
        assert f"needs its {api} key. Set {variable}" in torchd(elsewhere, line, status=1)
        assert "1.0" in torchd(elsewhere, line, env={variable: keys[api]["key"] + "\r\n"})
        wrong = torchd(tmp_path, line, env={variable: KEY}, status=1)
        assert f"refuses the {api} key in {variable}" in wrong and KEY not in wrong
        (elsewhere / "only").write_text(f"\ufeff{keys[api]['key']}\r\n")
        for file in ("../key_file.json", "only"):
            assert "1.0" in torchd(elsewhere, line, "--key-file", file, env={variable: KEY})


def test_found_key_goes_to_no_other_host_proxy_or_redirect(stand_in, shared, tmp_path):
    (tmp_path / "key_file.json").write_text(json.dumps({"management": {"key": KEY}}))
    # As the proxy, the stand-in gets what is sent to any host, and no name is looked up.
    env = {"http_proxy": stand_in.url, "no_proxy": None, "NO_PROXY": None}
    stand_in.answer = (400, {}, b'{"type": "InvalidKeyException"}')
    for host in ("ml.invalid", "127.0.0.1.invalid", "localhost:1@ml.invalid"):
        assert "goes only to a loopback" in torchd(
            tmp_path, "models --url", host, env=env, status=1
        )
    assert len(stand_in.keys) == 3 and KEY not in str(stand_in.keys)

    stand_in.keys.clear()
    assert "mirror" in torchd(tmp_path, "models --port", shared.port, env=env)
    torchd(tmp_path, "models --url ml.invalid --key-file key_file.json", env=env, status=1)
    stand_in.answer = (307, {"Location": f"{stand_in.url}/moved"}, b"")
    assert "redirects to" in torchd(tmp_path, "models --url", stand_in.url, status=1)
    assert stand_in.keys == [f"Bearer {KEY}"] * 2


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((200, {}, b"<html>Welcome</html>"), "is not a server's management API"),
        ((200, {}, b'{"models": 3}'), "is not a server's management API"),
        ((404, {}, b"<html>Not found</html>"), "is not a server's management API"),
        ((502, {}, b"\x1b[2Jno upstream"), "answered 502: \\x1B[2Jno upstream"),
        ((200, {}, b'{"models": [], "nextPageToken": "0"}'), "over 1000 pages"),
    ],
)
def test_other_programs_answer_is_explained(stand_in, tmp_path, answer, message):
    stand_in.answer = answer
    assert message in torchd(tmp_path, "models --url", stand_in.url, status=1)


def test_https_and_unix_sockets(launch, tmp_path):
    make_identity(tmp_path)
    make_identity(tmp_path, "other")
    port = free_ports()
    (tmp_path / "c").write_text(
        f"inference_address=unix:s\nmanagement_address=https://127.0.0.1:{port + 1}\n"
        f"port={port}\nprivate_key_file=a.key\ncertificate_file=a.crt"
    )
    model = write_model(tmp_path / "mirror", MIRROR)
    launch(["serve", model, "--ts-config", "c"], port).wait_log("is READY")
    assert torchd(tmp_path, "predict mirror -d x --url unix:s") == "1.0 text/plain str 1"
    line = f"models --url https://127.0.0.1:{port + 1}"
    for trust in ("--cacert a.crt", "--insecure"):
        assert "READY" in torchd(tmp_path, f"{line} {trust}")
    for variable in ("CURL_CA_BUNDLE", "SSL_CERT_FILE"):
        assert "READY" in torchd(tmp_path, line, env={"CURL_CA_BUNDLE": None, variable: "a.crt"})
    for trust in ("", "--cacert other.crt"):
        assert "is not trusted" in torchd(tmp_path, f"{line} {trust}", status=1)
    assert "403: This TorchServe instance only accepts HTTPS" in torchd(
        tmp_path, "models --port", port, status=1
    )
