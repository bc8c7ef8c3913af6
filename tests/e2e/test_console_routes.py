"""The server's side of the web console. tests/browser/ has the page's."""

import re

import pytest
from harness import ROOT, free_ports, request, write_model
from harness.puppet import Puppet, metric
from harness.tokens import bearer

PLAYGROUND = "/console/predictions/puppet/1.0"
FILES = sorted(
    path for path in (ROOT / "console").iterdir() if path.suffix in (".html", ".css", ".js", ".svg")
)
MEDDLER = """
def handle(rows, context):
    if rows:
        context.set_response_header(0, "Set-Cookie", "a=b")
        context.set_response_header(0, "Content-Security-Policy", "default-src *")
        return [context.get_all_request_header(0)]
"""


def test_the_binary_serves_each_file_under_a_strict_policy(serve, puppet):
    server = serve(puppet.path)
    assert f"Console     http://127.0.0.1:{server.port + 1}/console/\n" in server.log
    assert server.manage("GET", "/console").headers["Location"] == "console/"
    for path in FILES:
        reply = server.manage("GET", f"/console/{path.name}")
        assert reply.body == path.read_bytes()
        assert reply.headers["X-Content-Type-Options"] == "nosniff"
        policy = reply.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy and "*" not in policy
        assert set(re.findall(r"\w+://[^/\s]+", reply.text)) <= {"http://www.w3.org"}
    for path in ("CMakeLists.txt", "../README.md", "%2e%2e/models"):
        assert server.manage("GET", f"/console/{path}").status == 404
    assert "management port" in server.infer("GET", "/console").text
    assert server.infer("POST", PLAYGROUND, json={}).status == 404


def test_a_setting_turns_it_all_off(serve, puppet):
    server = serve(puppet.path, "--enable-console=false")
    for method, path in (("GET", "/console"), ("GET", "/console/state"), ("POST", PLAYGROUND)):
        reply = server.manage(method, path)
        assert (reply.status, "enable_console" in reply.text) == (404, True)
    assert "console" not in server.manage("GET", "/api-description").text
    assert "Console" not in server.log


def test_polls_are_neither_logged_nor_counted_unless_refused(start, puppet):
    server = start("--models", "puppet", config="metrics_mode=log")
    for path in ("/console", "/console/", "/console/state") * 5:
        assert server.manage("GET", path).status in (200, 302)
    assert (metric(server, "Requests2XX"), metric(server, "Requests5XX")) == (0, 0)
    server.manage("GET", "/console/missing")
    server.manage("POST", PLAYGROUND, json={})
    server.wait_log(f"POST {PLAYGROUND}")
    assert re.findall(r'"GET (/console\S*)', server.log) == ["/console/missing"]


@pytest.mark.parametrize("metrics", ["true", "false"])
def test_the_sums_are_metrics(start, puppet, metrics):
    server = start("--models", "puppet", config=f"enable_metrics_api={metrics}")
    for order in ({}, {}, {"raise": "no"}):
        server.predict("puppet", json=order)
    state = server.manage("GET", "/console/state").json()
    [model] = state["models"]
    sums = {"outcomes", "durations", "totalUs", "queuedUs", "batches", "batched"}
    assert sums & set(model) == (sums if metrics == "true" else set())
    if metrics == "true":
        for outcome, count in zip(state["outcomeNames"], model["outcomes"], strict=True):
            assert count == metric(server, "torchd_requests_total", outcome=outcome)
        assert (sum(model["durations"]), len(model["durations"])) == (2, len(state["bounds"]) + 1)


@pytest.mark.parametrize("supplied", ["inference", "management"])
def test_either_key_closes_the_playground(serve, puppet, supplied):
    key = "the-only-key-that-is-supplied"
    server = serve(puppet.path, env={f"TORCHD_{supplied.upper()}_KEY": key})
    assert server.manage("GET", "/console/state", headers=bearer(key)).json()["needsInferenceKey"]
    assert server.manage("POST", PLAYGROUND, json={}).status == 401
    assert server.manage("GET", "/console/metadata/puppet/1.0").status == 401
    reply = server.manage("POST", PLAYGROUND, json={}, headers=bearer(key))
    assert reply.status == (200 if supplied == "inference" else 401)


def test_the_inference_key_gets_no_traceback_from_the_playground(start, puppet):
    server = start()
    puppet.set("broken")
    server.manage("POST", "/models?url=puppet&initial_workers=1")
    assert "traceback" in server.manage("GET", "/models/puppet").json()
    assert "traceback" not in server.manage("POST", PLAYGROUND, json={}).json()


def test_a_handler_and_a_browser_keep_their_headers_from_each_other(serve, tmp_path):
    server = serve(write_model(tmp_path / "puppet", MEDDLER))
    login = {"Cookie": "session=1", "Authorization": "Basic bWU6cHc=", "X-Other": "passes"}
    reply = server.manage("POST", PLAYGROUND, json={}, headers=login)
    assert set(login) & set(reply.json()) == {"X-Other"}
    assert "Set-Cookie" not in reply.headers
    [policy] = reply.headers.get_all("Content-Security-Policy")
    assert policy.endswith("sandbox")


def test_a_model_named_console_keeps_its_routes_on_a_shared_port(serve, store, tmp_path):
    port = free_ports()
    addresses = [
        f"{role}_address=http://127.0.0.1:{port}\n" for role in ("inference", "management")
    ]
    (tmp_path / "p").write_text("".join(addresses))
    serve(Puppet(store, "console").path, "--ts-config=p", port=port)
    for path in ("/console/predict", "/console/1.0/predict"):
        assert request(port, "GET", path, json={"tag": 1}).json()["tag"] == 1
