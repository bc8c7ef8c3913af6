"""TLS, Unix sockets and CORS."""

import contextlib
import hashlib
import http.client
import json
import socket
import ssl
import subprocess

import pytest
from harness import free_ports, request, run_torchd, together
from harness.keys import make_identity

PEM = "private_key_file=a.key\ncertificate_file=a.crt\n"


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("ec -pkeyopt ec_paramgen_curve:P-256", PEM),
        ("rsa:2048", "keystore=a.p12\nkeystore_pass=pw\nkeystore_type=jks"),
    ],
    ids=["pem", "keystore"],
)
def test_https_serves_verified_clients(start, tmp_path, puppet, kind, config):
    make_identity(tmp_path, kind=kind)
    port = free_ports()
    start("--models", "puppet", config=f"inference_address=https://127.0.0.1:{port}\n{config}")

    def client(version):
        context = ssl.create_default_context(cafile=tmp_path / "a.crt")
        context.minimum_version = context.maximum_version = version
        connection = http.client.HTTPSConnection("127.0.0.1", port, context=context, timeout=20)
        for tag in ("small", "x" * 300_000, "small again"):
            headers = {"Content-Type": "application/json"}
            connection.request("POST", "/predictions/puppet", json.dumps({"tag": tag}), headers)
            assert json.load(connection.getresponse())["tag"] == tag
        connection.close()

    together(client, [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3] * 2)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("private_key_file=a.key", "certificate_file is not set"),
        ("keystore=a.p12\nkeystore_type=PKCS11", "keystore_type is PKCS11"),
        ("private_key_file=b.key\ncertificate_file=a.crt", "do not match"),
        ("private_key_file=none\ncertificate_file=a.crt", "cannot open none"),
        ("keystore=a.p12", "keystore_pass is not the password"),
        ("keystore=a.crt", "as a PKCS12 keystore"),
    ],
)
def test_unusable_key_stops_the_start(tmp_path, store, ports, config, message):
    make_identity(tmp_path, "a")
    make_identity(tmp_path, "b")
    (tmp_path / "config.properties").write_text(f"inference_address=https://127.0.0.1\n{config}")
    done = run_torchd(tmp_path, "--start", "--model-store", store, *ports)
    assert done.returncode == 1
    assert message in done.stdout


def test_https_with_no_key_is_self_signed(start):
    port = free_ports()
    server = start(config=f"inference_address=https://127.0.0.1:{port}")
    pem = ssl.get_server_certificate(("127.0.0.1", port), timeout=20)
    server.wait_log(hashlib.sha256(ssl.PEM_cert_to_DER_cert(pem)).hexdigest())
    assert ping_securely(port, ssl.create_default_context(cadata=pem)) == 200


def ping_securely(port, context):
    connection = http.client.HTTPSConnection("127.0.0.1", port, context=context, timeout=20)
    with contextlib.closing(connection):
        connection.request("GET", "/ping")
        return connection.getresponse().status


def test_plain_http_on_a_tls_port_is_told_so_and_reaches_no_model(start, puppet):
    port = free_ports()
    start("--models", "puppet", config=f"inference_address=https://127.0.0.1:{port}")
    reply = request(port, "POST", "/predictions/puppet", json={"tag": "x" * 3_000_000})
    assert (reply.status, puppet.journal) == (403, [])
    assert "only accepts HTTPS" in reply.json()["status"]


def test_silent_clients_of_a_tls_port_count_and_time_out(start, tmp_path):
    make_identity(tmp_path)
    port = free_ports()
    config = f"inference_address=https://127.0.0.1:{port}\n{PEM}max_connections=2\nidle_timeout=1"
    server = start(config=config)
    trust = ssl.create_default_context(cafile=tmp_path / "a.crt")
    with contextlib.ExitStack() as stack:

        def connect():
            return stack.enter_context(socket.create_connection(("127.0.0.1", port), 20))

        silent = [connect(), connect()]
        assert ping_securely(port, trust) == 200
        assert [connection.recv(1) for connection in silent] == [b"", b""]
        server.wait_log("New connections must wait, with 2 open")
        connect()
        assert ping_securely(port, trust) == 200
        server.stop()  # with that one still waiting


@pytest.mark.full
def test_a_jks_keystore_is_refused_with_the_command_that_mends_it(start, tmp_path, store, ports):
    def keytool(line):
        subprocess.run(["keytool", *line.split()], cwd=tmp_path, check=True, capture_output=True)

    keytool(
        "-genkeypair -keyalg RSA -alias a -dname CN=localhost -ext san=ip:127.0.0.1 "
        "-keystore a.jks -storetype JKS -storepass changeit -keypass changeit"
    )
    keytool("-exportcert -rfc -alias a -keystore a.jks -storepass changeit -file a.crt")
    config = f"inference_address=https://127.0.0.1:{ports[1]}\nkeystore_type=JKS\n"
    (tmp_path / "config.properties").write_text(f"{config}keystore=a.jks")
    done = run_torchd(tmp_path, "--start", "--model-store", store, *ports)
    assert done.returncode == 1
    advice = done.stdout.partition("'keytool")[2].partition("'")[0]
    keytool(f"{advice} -srcstorepass changeit -deststorepass changeit")
    start(config=f"{config}keystore=keystore.p12")
    assert ping_securely(ports[1], ssl.create_default_context(cafile=tmp_path / "a.crt")) == 200


def test_unix_socket_replaces_a_dead_one_but_not_a_live_one(start, tmp_path, puppet, monkeypatch):
    monkeypatch.chdir(tmp_path)  # a socket's whole path may be too long
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind("i.sock")
    server = start("--models", "puppet", "--access-log", config="inference_address=unix:i.sock")
    (tmp_path / "second").write_text("inference_address=unix:i.sock")
    second = run_torchd(tmp_path, "serve", puppet.path, "--ts-config", "second")
    assert "unix:i.sock: Address already in use" in second.stdout

    curl = ["curl", "-sS", "-m", "20", "--unix-socket", "i.sock", "--json", '{"tag": 1}']
    answer = subprocess.check_output([*curl, "http://localhost/predictions/puppet"])
    assert json.loads(answer)["tag"] == 1
    server.stop()
    assert '/0.0.0.0:0 "POST /predictions/puppet HTTP/1.1" 200' in server.log
    assert not (tmp_path / "i.sock").exists()


def test_preflight_needs_no_key_and_reaches_no_model(start, puppet):
    config = "cors_allowed_origin=https://app.example\ncors_allowed_headers=Authorization"
    server = start("--models", "puppet", config=config, flags=[])
    asking = {"Origin": "https://app.example", "Access-Control-Request-Method": "POST"}
    preflight = server.infer("OPTIONS", "/predictions/puppet", json={"tag": 1}, headers=asking)
    refused = server.predict("puppet", json={"tag": 2})
    assert (preflight.status, refused.status, puppet.journal) == (200, 400, [])
    for reply in (preflight, refused):
        assert reply.headers["Access-Control-Allow-Origin"] == "https://app.example"
        assert reply.headers["Access-Control-Allow-Headers"] == "Authorization"


def test_serve_lets_in_the_allowed_origin_alone(serve, tmp_path, puppet):
    (tmp_path / "c").write_text("cors_allowed_origin=https://app.example")
    server = serve(puppet.path, "--ts-config", "c")
    for origin, status in [("https://app.example", 200), ("https://other.example", 403)]:
        assert server.predict("puppet", json={}, headers={"Origin": origin}).status == status
