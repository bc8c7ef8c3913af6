"""TLS, Unix sockets and CORS."""

import http.client
import json
import socket
import ssl
import subprocess

import pytest
from harness import free_ports, run_torchd, together

PEM = "private_key_file=a.key\ncertificate_file=a.crt\n"


def openssl(folder, command):
    subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)


def make_identity(folder, name="a", kind="ec -pkeyopt ec_paramgen_curve:P-256"):
    openssl(
        folder,
        f"req -x509 -nodes -newkey {kind} -keyout {name}.key -out {name}.crt -subj /CN=localhost "
        "-addext subjectAltName=IP:127.0.0.1",
    )
    openssl(
        folder, f"pkcs12 -export -inkey {name}.key -in {name}.crt -out {name}.p12 -passout pass:pw"
    )


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("ec -pkeyopt ec_paramgen_curve:P-256", PEM),
        ("rsa:2048", "keystore=a.p12\nkeystore_pass=pw"),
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
        ("", "needs private_key_file and certificate_file"),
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
