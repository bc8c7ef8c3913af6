"""Models from http, https, file and s3 URLs."""

import os
import re
import urllib.parse
from pathlib import Path

import pytest
from harness import TORCHD, free_ports, run_torchd, wait_until, write_mar
from harness.files import saying
from harness.keys import server_tls
from harness.origin import NO_AWS, NO_PROXY, Origin, redirect, s3_authorization
from harness.seaweedfs import KEYS, put_object, s3_server


@pytest.fixture(autouse=True)
def direct(monkeypatch):
    for name in NO_AWS:
        monkeypatch.delenv(name, raising=False)
    for name, value in NO_PROXY.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def archive(tmp_path):
    """The bytes of an archive whose model answers `word`."""

    def make(word, name="m", **options):
        return write_mar(tmp_path / "made/m.mar", saying(word), name=name, **options).read_bytes()

    return make


def register(server, url, **params):
    return server.manage("POST", "/models?" + urllib.parse.urlencode({"url": url, **params}))


def test_download_lies_in_the_store_until_its_last_model_is_unregistered(
    start, store, origin, archive
):
    origin.paths["/a/m.mar"] = archive("one")
    server = start()
    url = f"{origin.url}/a/m.mar"
    assert register(server, url).status == 200
    assert register(server, url).status == 409
    assert register(server, url, model_name="n").status == 200
    assert server.describe("m")["modelUrl"] == url
    assert server.manage("DELETE", "/models/m").status == 200
    assert server.predict("n", "x").text == "one"
    assert (store / "m.mar").read_bytes() == origin.paths["/a/m.mar"]
    assert server.manage("DELETE", "/models/n").status == 200
    wait_until(lambda: not list(store.iterdir()), "an empty store")


def test_other_file_of_that_name_is_neither_served_nor_touched(start, store, origin, archive):
    (store / "m.mar").write_bytes(mine := archive("mine"))
    origin.paths = {f"/{v}/m.mar": archive(v, version=v) for v in "12"}
    server = start("--models", f"{origin.url}/1/m.mar", f"{origin.url}/2/m.mar")
    assert [server.predict(m, "x").text for m in ("m", "m/2")] == ["1", "2"]
    for version in "21":
        assert server.manage("DELETE", f"/models/m/{version}").status == 200
    wait_until(lambda: os.listdir(store) == ["m.mar"], "the downloads to go")
    assert (store / "m.mar").read_bytes() == mine


def test_second_start_reuses_refreshes_or_does_without_the_source(start, store, origin, archive):
    def answer(signature):
        server = start("--models", f"{origin.url}/m.mar?a=b&X-Amz-Signature={signature}")
        text = server.predict("m", "x").text
        server.stop()
        return text, origin.requests[-1].status, server.log

    origin.paths["/m.mar"] = archive("old")
    assert answer(1)[:2] == ("old", 200)
    assert answer(2)[:2] == ("old", 304)
    origin.paths["/m.mar"] = archive("new")
    assert answer(3)[:2] == ("new", 200)
    origin.paths["/m.mar"] = lambda request: request.reply(503)
    text, _, log = answer(4)
    assert text == "new"
    assert "An earlier download stands in" in log
    assert sorted(os.listdir(store)) == [".m.mar.download", "m.mar"]


def test_every_hop_must_be_allowed(start, origin, archive, tmp_path):
    origin.paths = {
        "/ok/m.mar": archive("one"),
        "/no/m.mar": archive("two"),
        "/ok/in": redirect("m.mar"),
        "/ok/out": redirect("/no/m.mar"),
        "/ok/file": redirect(f"file://{tmp_path}/made/m.mar"),
        "/ok/loop": redirect("/ok/loop"),
    }
    server = start(config=f"allowed_urls=file://{tmp_path}/made/.*, {origin.url.upper()}/ok/.*")
    assert "Set allowed_urls" not in server.log
    for url, status, message in [
        (f"{origin.url}/no/m.mar", 404, "does not match any allowed URL(s)"),
        (f"{origin.url}/ok/out", 404, f"Given URL {origin.url}/no/m.mar does not match"),
        (f"{origin.url}/ok/../no/m.mar", 404, "Relative path is not allowed"),
        (f"{origin.url}/ok/%0a/%2e%2e/%2e%2e/no/m.mar", 404, "Relative path is not allowed"),
        (f"file://{tmp_path}/made/%2e%2e/x.mar", 404, "Relative path is not allowed"),
        (f"{origin.url}/ok/file", 400, "not http or https"),
        (f"{origin.url}/ok/loop", 400, "more than 10 times"),
    ]:
        reply = register(server, url)
        assert reply.status == status, reply.text
        assert message in reply.json()["message"]
    assert not any("/no/" in request.path for request in origin.requests)
    assert register(server, f"{origin.url}/ok/in").status == 200
    assert register(server, f"file://{tmp_path}/made/m.mar", model_name="f").status == 200
    assert server.manage("DELETE", "/models/f").status == 200
    assert (tmp_path / "made/m.mar").exists()


@pytest.mark.parametrize("api", [["--enable-model-api"], []])
def test_torchserves_open_default_is_warned_of_where_clients_can_register(launch, store, api):
    port = free_ports()
    server = launch(["--foreground", "--model-store", store, "--port", port, *api], port)
    server.wait_log("Model server started.")
    assert ("Set allowed_urls" in server.log) == bool(api)


def test_serve_takes_the_operators_url_but_no_clients(serve, origin, archive, tmp_path):
    origin.paths = {
        "/m.mar": redirect("/cdn"),
        "/cdn": archive("one"),
        "/my%20h.py": b"def handle(data, context): return data and ['py']",
    }
    server = serve(f"{origin.url}/m.mar", f"{origin.url}/my h.py", "--enable-model-api")
    assert [server.predict(m, "x").text for m in ("m", "my_h")] == ["one", "py"]
    refused = register(server, f"{origin.url}/m.mar", model_name="n")
    assert (refused.status, "allowed_urls" in refused.text) == (404, True)
    assert "libcurl" not in Path(f"/proc/{server.process.pid}/maps").read_text()
    server.stop()
    assert not list((tmp_path / "tmp").iterdir())


@pytest.mark.parametrize(("switch", "status"), [("false", 404), ("true", 200)])
def test_variable_sets_allowed_urls_only_with_its_own_switch(
    start, origin, archive, switch, status
):
    origin.paths["/m.mar"] = archive("one")
    config = f"enable_envvars_config=true\nallowed_urls=x\nuse_env_allowed_urls={switch}"
    server = start(config=config, env={"TS_ALLOWED_URLS": ".*"})
    assert register(server, f"{origin.url}/m.mar").status == status


def test_failed_download_names_its_cause_and_leaves_nothing(start, store, origin, archive):
    origin.paths = {
        "/long": bytes(2001),
        "/endless": lambda r: r.reply(200, bytes(2001), **{"Content-Length": None}),
        "/cut": lambda r: r.reply(200, bytes(10), **{"Content-Length": 20}),
        "/slow": origin.held(archive("one")),
        "/page.mar": b"<html>Sign in</html>",
    }
    server = start(config="max_download_size=2000\ndownload_timeout=1")
    for url, message in [
        (f"{origin.url}/none", "The server answered 404 NoSuchKey"),
        (f"{origin.url}/long", "max_download_size"),
        (f"{origin.url}/endless", "max_download_size"),
        (f"{origin.url}/cut", "10 bytes"),
        (f"{origin.url}/slow", "download_timeout"),
        (f"file://{store}", "no plain file"),
        (f"file://{store}/none", "No such file"),
        ("http://127.0.0.1:port/m.mar", "malformed"),
    ]:
        reply = register(server, url)
        assert (reply.status, reply.json()["type"]) == (400, "DownloadArchiveException")
        assert reply.json()["message"].startswith(f"Failed to download archive from: {url}")
        assert message in reply.json()["message"]
    assert register(server, f"{origin.url}/page.mar").json()["type"] == "InvalidModelException"
    wait_until(lambda: not list(store.iterdir()), "an empty store")


def test_half_a_download_is_never_seen_and_holds_up_nobody(
    start, store, origin, archive, later, tmp_path
):
    write_mar(store / "other.mar", "def handle(data, context): return data and ['other']")
    origin.paths["/m.mar"] = origin.held(archive("one"))
    server = start()
    waiting = later(register, server, f"{origin.url}/m.mar")
    wait_until(lambda: origin.requests, "the download")
    assert register(server, "other.mar").status == 200
    assert server.predict("other", "x").text == "other"
    assert [name for name in os.listdir(store) if name[0] != "."] == ["other.mar"]
    server.stop()
    assert waiting.result().status == 503
    assert not (store / "m.mar").exists()


def test_read_only_store_still_takes_downloads(launch, store, origin, archive):
    origin.paths["/m.mar"] = archive("one")
    store.chmod(0o555)
    port = free_ports()
    args = ["serve", "--model-store", store, "--port", port, f"{origin.url}/m.mar"]
    # Without this capability, modes bind root too.
    as_mortal = ["--bounding-set=-dac_override"] * (os.geteuid() == 0)
    server = launch([*as_mortal, TORCHD, *args], port, command="setpriv")
    server.wait_ready()
    assert server.predict("m", "x").text == "one"
    assert not list(store.iterdir())


def test_credentials_reach_the_source_and_nothing_else(start, origin, archive, tmp_path):
    with Origin() as other:
        other.paths["/cdn"] = archive("one")
        origin.paths = {
            "/m.mar": redirect(f"{other.url}/cdn?sig=SECRET"),
            "/out": redirect("ftp://u:SECRET@127.0.0.1/?sig=SECRET"),
        }
        base = origin.url.replace("://", "://user:SECRET@")
        server = start("--log-level", "debug", "--access-log", "--models", f"{base}/no?t=SECRET")
        replies = [register(server, f"{base}/{p}?t=SECRET") for p in ("m.mar", "none", "out")]
        assert [reply.status for reply in replies] == [200, 400, 404]
        assert origin.requests[-1].path == "/out?t=SECRET"
        assert origin.requests[-1].headers["Authorization"] == "Basic dXNlcjpTRUNSRVQ="
        assert other.requests[0].headers["Authorization"] is None
    replies += [server.manage("GET", "/models"), server.infer("GET", "/v2/health/ready")]
    replies.append(server.manage("POST", f"/models?url=file://{tmp_path}/none?a=1&sig=SECRET"))
    server.stop()
    files = "".join(path.read_text() for path in tmp_path.glob("logs/*.log"))
    assert "POST /models?url=" in files
    assert "SECRET" not in server.log + files + "".join(reply.text for reply in replies)


def test_https_checks_the_certificate(serve, archive, tmp_path, ports):
    tls = server_tls(tmp_path)
    with Origin(tls) as origin:
        origin.paths["/m.mar"] = archive("one")
        refused = run_torchd(tmp_path, "serve", f"{origin.url}/m.mar", *ports)
        assert (refused.returncode, "certificate" in refused.stdout) == (1, True)
        server = serve(f"{origin.url}/m.mar", env={"CURL_CA_BUNDLE": tmp_path / "a.crt"})
        assert server.predict("m", "x").text == "one"


def test_s3_requests_are_signed(start, origin, archive):
    def guarded(request):
        given = request.headers["Authorization"] or "SignedHeaders=x-amz-content-sha256;x-amz-date,"
        names = re.search("SignedHeaders=(.*?),", given)[1].split(";")
        signed = {name: request.headers[name] or "" for name in names}
        wanted = s3_authorization("GET", request.path, signed, *KEYS.values(), "eu-west-3")
        if given == wanted and signed["x-amz-security-token"] == "TOKEN":
            request.send_file(archive("one"))
        else:
            request.reply(403, b"<Error><Code>AccessDenied</Code><Token>TOKEN</Token></Error>")

    origin.paths["/bucket/a%20b%2Bc/m.mar"] = guarded
    env = {"AWS_DEFAULT_REGION": "eu-west-3", "AWS_SESSION_TOKEN": "TOKEN", **KEYS}
    server = start(
        "--models", "s3://bucket/a b+c/m.mar", env={**env, "AWS_ENDPOINT_URL": origin.url}
    )
    assert server.predict("m", "x").text == "one"
    url = f"{origin.url}/bucket/a%20b%2Bc/m.mar?versionId=3&partNumber=1"
    assert "403 AccessDenied" in register(server, url, model_name="n").text
    assert register(server, url, model_name="n", s3_sse_kms="true").status == 200
    assert "Add it to allowed_urls" in register(server, "s3://bucket/m.mar").text
    assert not re.search("TOKEN|AKIDTEST|very/secret", server.log)


def test_signing_without_credentials_names_the_variables(start, origin):
    reply = register(start(), f"{origin.url}/m.mar", s3_sse_kms="true")
    assert (reply.status, "Set AWS_ACCESS_KEY_ID" in reply.text) == (400, True)


@pytest.fixture
def seaweedfs(tmp_path):
    with s3_server(tmp_path / "weed") as port:
        yield port


@pytest.mark.full
@pytest.mark.timeout(600)
def test_models_come_from_a_real_s3_server(seaweedfs, start, archive):
    path, endpoint = "/models/team%20a/m%2B1.mar", f"http://127.0.0.1:{seaweedfs}"

    def serve_from_s3(**env):
        env = {**KEYS, "AWS_ENDPOINT_URL_S3": endpoint, **env}
        return start("--models", "s3://models/team a/m+1.mar", env=env)

    for word in ("old", "old", "new"):
        assert put_object(seaweedfs, path, archive(word)).status == 200
        server = serve_from_s3()
        assert server.predict("m", "x").text == word
        assert "403 AccessDenied" in register(server, endpoint + path, model_name="n").text
        assert register(server, endpoint + path, model_name="n", s3_sse_kms="true").status == 200
        assert server.predict("n", "x").text == word
        server.stop()
    assert "403 SignatureDoesNotMatch" in serve_from_s3(AWS_SECRET_ACCESS_KEY="wrong").log
