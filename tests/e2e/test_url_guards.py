"""`allowed_urls` on every way in, against URLs in disguise, and what a redirect may learn."""

import os
import re
import urllib.parse

import pytest
from harness import free_ports, request, run_torchd, write_mar
from harness.keys import server_tls
from harness.origin import NO_AWS, NO_PROXY, Origin, redirect
from harness.rpc import failure, management, manager
from harness.workflows import write_war

ENV = {**NO_AWS, **NO_PROXY}
NOT_LISTED = "does not match any allowed URL(s)"
RELATIVE = "Relative path is not allowed"


class Watched(Origin):
    """Counts connections, even those that send nothing."""

    connections = 0

    def verify_request(self, request, client_address):
        self.connections += 1
        return True


@pytest.fixture
def allowed():
    with Watched() as origin:
        yield origin


@pytest.fixture
def forbidden():
    with Watched() as origin:
        yield origin


@pytest.fixture
def archive(tmp_path):
    return write_mar(tmp_path / "m.mar", "def handle(data, context): return data and ['m']")


def listing(*patterns):
    return "allowed_urls=" + ",".join(patterns).replace("\\", "\\\\")


def post(server, route, url, **params):
    return server.manage("POST", f"/{route}?" + urllib.parse.urlencode({"url": url, **params}))


def assert_no_file_is_left(server, store):
    server.stop()
    assert not os.listdir(store)
    assert not os.listdir(server.folder / "tmp")


def test_every_way_to_register_is_checked_at_each_hop(start, store, allowed, forbidden, tmp_path):
    allowed.paths["/out"] = redirect(f"{forbidden.url}/m.mar")
    allowed.paths["/twice"] = redirect("/out")
    server = start(config=listing(f"{allowed.url}/.*"), env=ENV)

    def as_node(url):
        war = write_war(tmp_path / "w.war", f"models: {{m: {{url: '{url}'}}}}\ndag: {{m: []}}")
        allowed.paths["/w.war"] = war.read_bytes()
        return post(server, "workflows", f"{allowed.url}/w.war").text

    def by_grpc(url):
        return failure(manager(server).RegisterModel, management.RegisterModelRequest(url=url))[1]

    for way in [
        lambda url: post(server, "models", url).text,
        lambda url: post(server, "models", url, replace="true").text,
        lambda url: server.manage("POST", "/models", json={"url": url}).text,
        lambda url: post(server, "workflows", url).text,
        as_node,
        by_grpc,
    ]:
        for url in (f"{forbidden.url}/m.mar", f"{allowed.url}/twice"):
            assert f"{forbidden.url}/m.mar {NOT_LISTED}" in way(url)
    assert forbidden.connections == 0
    assert_no_file_is_left(server, store)


def test_sagemakers_route_is_checked(start, store, allowed, forbidden):
    allowed.paths["/out"] = redirect(f"{forbidden.url}/m.mar")
    port = free_ports()
    both = f"inference_address=http://127.0.0.1:{port}\nmanagement_address=http://127.0.0.1:{port}"
    env = {**ENV, "SAGEMAKER_MULTI_MODEL": "true"}
    server = start(config=f"{both}\n{listing(f'{allowed.url}/.*')}", env=env)
    for url in (f"{forbidden.url}/m.mar", f"{allowed.url}/out"):
        reply = request(port, "POST", "/models", json={"model_name": "m", "url": url})
        assert NOT_LISTED in reply.text
    assert forbidden.connections == 0
    assert_no_file_is_left(server, store)


def test_tritons_load_and_a_restored_snapshot_are_checked(
    launch, store, allowed, forbidden, archive, tmp_path
):
    def start(pattern):
        port = free_ports()
        (tmp_path / "config.properties").write_text(listing(pattern))
        args = "--foreground --disable-token-auth --enable-model-api --model-store store"
        args += f" --port {port} --grpc-port {port + 3}"
        server = launch(args.split(), port, env={**ENV, "LOG_LOCATION": None})
        server.wait_log("Model server started.")
        return server

    allowed.paths["/m.mar"] = archive.read_bytes()
    server = start(f"{allowed.url}/.*")
    assert post(server, "models", f"{allowed.url}/m.mar", initial_workers=1).status == 200
    allowed.paths["/m.mar"] = redirect(f"{forbidden.url}/m.mar")
    assert NOT_LISTED in server.manage("POST", "/v2/repository/models/m/load").text
    named = urllib.parse.quote(f"{forbidden.url}/m.mar", safe="")
    assert server.manage("POST", f"/v2/repository/models/{named}/load").status in (400, 404)
    server.stop()

    (store / "m.mar").unlink()
    for pattern, connections in [(f"{allowed.url}/.*", 1), ("s3://other/.*", 0)]:
        allowed.connections = 0
        server = start(pattern)
        server.wait_log(NOT_LISTED)
        assert (allowed.connections, forbidden.connections) == (connections, 0)
        assert_no_file_is_left(server, store)


def test_url_in_disguise_is_refused_before_connecting(start, store, allowed, forbidden, tmp_path):
    good, bad = (origin.url.removeprefix("http://") for origin in (allowed, forbidden))
    patterns = [
        rf"http://{good}/ok/(?!private).*\.mar",
        rf"http://{good}[^/]*/any/.*",
        r"http://[^/]*\.models\.invalid/.*",
        rf"file://{re.escape(str(tmp_path))}/[^/]*\.mar",
        "s3://bucket/.*",
    ]
    server = start(config=listing(*patterns), env={**ENV, "AWS_ENDPOINT_URL": forbidden.url})
    climbs = ["../", "%2e%2E/", ".%2e%2f", "..\\", "..%5c", "..;/", "%252e%252e/", "a b/../../"]
    for url, words in [
        *((f"http://{good}/ok/{climb}m.mar", RELATIVE) for climb in climbs),
        (f"http://{good}/ok/%70rivate/m.mar", NOT_LISTED),
        (f"http://{good}/ok/secret#.mar", NOT_LISTED),
        (f"http://{good}@{bad}/any/m.mar", NOT_LISTED),
        (f"http://{good}\\@{bad}/any/m.mar", NOT_LISTED),
        (f"http://{bad}#@{good}/ok/m.mar", NOT_LISTED),
        (f"http://{bad}?.models.invalid/m.mar", NOT_LISTED),
        (f"http://{bad}#.models.invalid/m.mar", NOT_LISTED),
        (f"http://{bad}/?http://{good}/ok/m.mar", NOT_LISTED),
        (f"http://{bad}/\nhttp://{good}/ok/m.mar", NOT_LISTED),
        (f"http://u@{bad}@{good}/ok/m.mar", "malformed"),
        (f"https://{good}/ok/m.mar", NOT_LISTED),
        (f"gopher://{good}/ok/m.mar", NOT_LISTED),
        (f"file://{tmp_path}/victim#.mar", NOT_LISTED),
        (f"file://{tmp_path}/victim?.mar", NOT_LISTED),
        (f"file://{tmp_path}/store%2Fm.mar", NOT_LISTED),
        ("s3://other@bucket/m.mar", NOT_LISTED),
        ("s3://bucket/../other/m.mar", RELATIVE),
    ]:
        assert words in post(server, "models", url).json()["message"], url
    assert (allowed.connections, forbidden.connections) == (0, 0)

    for location in [
        f"//{bad}/any/m.mar",
        f"http://{good}@{bad}/any/m.mar",
        f"http://{bad}#.models.invalid/m.mar",
        "/ok/../m.mar",
        "/ok/%2e%2e/m.mar",
        f"file://{tmp_path}/m.mar",
        "s3://bucket/m.mar",
    ]:
        allowed.paths["/ok/m.mar"], allowed.connections = redirect(location), 0
        message = post(server, "models", f"{allowed.url}/ok/m.mar").json()["message"]
        assert "redirects" in message, location
        assert (allowed.connections, forbidden.connections) == (1, 0), location
    assert_no_file_is_left(server, store)


def test_no_credential_follows_a_redirect(start, allowed, archive):
    keys = {"AWS_ACCESS_KEY_ID": "ID", "AWS_SECRET_ACCESS_KEY": "KEY", "AWS_SESSION_TOKEN": "T"}
    server = start(config=listing(".*"), env={**ENV, **keys, "AWS_ENDPOINT_URL": allowed.url})
    with_password = allowed.url.replace("://", "://user:password@")
    with Origin() as other:
        elsewhere = [f"{other.url}/cdn", f"{other.url.removeprefix('http:')}/cdn"]
        allowed.paths["/cdn"] = other.paths["/cdn"] = lambda request: request.reply(410)
        for url, signed, locations in [
            (f"{with_password}/b/m.mar", "false", elsewhere),
            (f"{allowed.url}/b/m.mar", "true", [*elsewhere, "/cdn"]),
            ("s3://b/m.mar", "false", [*elsewhere, "/cdn"]),
        ]:
            for location in locations:
                allowed.paths["/b/m.mar"] = redirect(location)
                assert "answered 410" in post(server, "models", url, s3_sse_kms=signed).text
        for seen in allowed.requests + other.requests:
            assert ("Authorization" in seen.headers) == (seen.path != "/cdn"), str(seen.headers)
            assert seen.path != "/cdn" or "x-amz-security-token" not in seen.headers


def test_redirect_from_https_to_http_is_refused(forbidden, tmp_path, ports):
    tls = server_tls(tmp_path)
    with Origin(tls) as origin:
        origin.paths["/m.mar"] = redirect(f"{forbidden.url}/m.mar")
        env = {**ENV, "CURL_CA_BUNDLE": tmp_path / "a.crt"}
        done = run_torchd(tmp_path, "serve", f"{origin.url}/m.mar", *ports, env=env)
    assert "It redirects from https to http" in done.stdout
    assert (done.returncode, forbidden.connections) == (1, 0)


def test_refusal_names_the_limit_that_an_expression_passed(start, allowed):
    server = start(config=listing(f"{allowed.url}/((a+)+b|a+c)"), env=ENV)
    limit = "passed the limit of 1000000 steps"
    assert limit in post(server, "models", f"{allowed.url}/{'a' * 30}c").text
    plain = post(server, "models", f"{allowed.url}/aad").text
    assert NOT_LISTED in plain and limit not in plain
    assert allowed.connections == 0


def test_ordinary_urls_pass_the_list_as_they_are_written(start, allowed, archive, tmp_path):
    presigned = "/m.mar?X-Amz-Credential=A%2f1%2F&sig=a+b%3D&p=../x"
    paths = ["/a%20b/m.mar", "/%C3%A9/m.mar", "/v1..2/m+x%2B.mar", presigned]
    allowed.paths.update({path.partition("?")[0]: archive.read_bytes() for path in paths})
    urls = [allowed.url + path for path in [*paths, "/a b/m.mar"]]
    spaced = write_mar(tmp_path / "a b/m.mar", "def handle(data, context): pass")
    urls += [f"file://{spaced}", spaced.as_uri(), f"file://localhost{archive}"]
    server = start(config=listing(*map(re.escape, urls)), env=ENV)
    for url in urls:
        reply = post(server, "models", url)
        assert reply.status == 200, reply.text
        assert server.manage("DELETE", "/models/m").status == 200
