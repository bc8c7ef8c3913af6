"""Every row of the route table and every gRPC method, against every kind of caller."""

import contextlib
import gzip
import http.client
import json
import re
import socket

import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from harness import ROOT, Reply, free_ports, wait_until
from harness.puppet import Puppet, connect, metric, read_reply
from harness.routes import CHOSEN, read_routes
from harness.rpc import INFERENCE, Bare, channel, framed, grpc_port
from harness.tokens import bearer, read_keys

ROUTES = read_routes()
ROLES = ["inference", "management", "metrics"]
CHOSEN_CONFIG = "".join(f"{key}={path}\n" for key, path in CHOSEN.items())

# A row that is in neither list must refuse a caller with no key.
OPEN = {
    ("inference", "/ping"),
    ("inference", "/v2/health/live"),
    ("inference", "/v2/health/ready"),
    ("inference", "/v2/models/{model}/ready"),
    ("inference", "/v2/models/{model}/versions/{version}/ready"),
    ("inference", "/v1/models/{model}"),
    ("inference", "health_route"),
    ("management", "/console/{rest}"),
    ("metrics", "/metrics"),
    *((role, path) for role in ROLES for path in ("/", "/api-description")),
}
OPEN_METHODS = {
    *("Ping", "ServerLive", "ServerReady", "ModelReady"),
    *("Check", "Watch", "ServerReflectionInfo"),
}
# Management rows that take more than GET and OPTIONS, yet work without --enable-model-api.
NEED_NO_SWITCH = {
    ("PUT", "/models/{model}"),
    ("PUT", "/models/{model}/{version}"),
    ("PUT", "/models/{model}/{version}/set-default"),
    ("POST", "/v2/repository/index"),
    (None, "/token"),
}
SWITCHED_METHODS = {
    *("RegisterModel", "UnregisterModel", "RepositoryModelLoad", "RepositoryModelUnload")
}
OTHER_SITES = [
    {"Host": "site.example"},
    {"Host": "localhost.site.example"},
    {"Origin": "http://site.example"},
    {"Origin": "null"},
    {"Sec-Fetch-Site": "cross-site"},
]


def key_name(route):
    return "API" if route.pattern == "/token" else route.role


def wrong_keys(keys, name):
    right = keys[name]
    return [
        {},
        {"Authorization": right},
        {"Authorization": f"Basic {right}"},
        *map(bearer, ["", right[:-1], right + "A", right.swapcase()]),
        *(bearer(key) for other, key in keys.items() if other != name),
    ]


class Listener:
    """One kept connection, to a port or a Unix socket, on which paths go as they are written."""

    def __init__(self, address, roles):
        self.address, self.roles = address, roles
        self.client = http.client.HTTPConnection("localhost")
        self.client.connect = self.connect

    def connect(self):
        is_port = isinstance(self.address, int)
        self.client.sock = socket.socket(socket.AF_INET if is_port else socket.AF_UNIX)
        self.client.sock.settimeout(30)
        self.client.sock.connect(("127.0.0.1", self.address) if is_port else str(self.address))

    def ask(self, method, path, headers):
        self.client.request(method, path, None, headers)
        response = self.client.getresponse()
        return Reply(response.status, response.headers, response.read())

    def calls(self):
        """Each row and method, unless an earlier row of this listener takes that call."""
        taken = set()
        for route in (route for route in ROUTES if route.port in self.roles):
            for method in route.methods:
                if (method, route.path) not in taken:
                    yield route, method
                taken.add((method, route.path))


def is_open(route):
    return (route.role, route.pattern) in OPEN


@pytest.fixture
def model(store):
    return Puppet(store, "m")


@pytest.fixture
def site(start, launch, model, tmp_path_factory, tmp_path):
    """A server with model m, by either front door, and its listeners."""
    with contextlib.ExitStack() as stack:

        def run(door="torchserve", layout="apart", config="", env=None):
            shared, extra = free_ports(), free_ports()
            if layout == "shared":
                places = [(shared, ROLES)]
            elif layout == "unix":
                folder = tmp_path_factory.mktemp("s")
                places = [(folder / role[:3], [role]) for role in ROLES]
            else:
                places = []
            config += f"\nbad_key_status=401\naccess_log=false\n{CHOSEN_CONFIG}"
            for place, roles in places:
                url = f"http://127.0.0.1:{place}" if layout == "shared" else f"unix:{place}"
                config += "".join(f"{role}_address={url}\n" for role in roles)
            if layout == "apart":
                config += f"extra_inference_address=http://127.0.0.1:{extra}\n"
            if door == "torchserve":
                server = start("--models", "m", flags=[], config=config, env=env)
            else:
                (tmp_path / "p").write_text(config)
                port = free_ports()
                flags = [f"--grpc-port={port + 3}", *([] if places else [f"--port={port}"])]
                server = launch(["serve", model.path, "--ts-config=p", *flags], port, env=env)
                server.wait_log("Model server started.")
            if layout == "apart":
                places = [(server.port + i, [role]) for i, role in enumerate(ROLES)]
                places.append((extra, ["inference"]))
            listeners = [Listener(*place) for place in places]
            for listener in listeners:
                stack.callback(listener.client.close)
            return server, listeners

        yield run


def each_call(listeners):
    return [(listener, *call) for listener in listeners for call in listener.calls()]


def grpc_statuses(server, **headers):
    """How each method that reflection lists ends, as {(service, method): (role, status, text)}."""
    outcomes = {}
    for offset, role in enumerate(ROLES[:2]):
        port = grpc_port(server) + offset
        with channel(port) as reflecting, Bare(port) as client:
            database = ProtoReflectionDescriptorDatabase(reflecting)
            pool = DescriptorPool(database)
            for service in database.get_services():
                for method in pool.FindServiceByName(service).methods:
                    limit = {"grpc_timeout": "1m"} if method.name == "Watch" else {}
                    stream = client.call(
                        f"/{service}/{method.name}", framed(b""), **limit, **headers
                    )
                    ending = client.result(stream)[0]
                    status, text = ending["grpc-status"], ending.get("grpc-message", "")
                    if status != "12":  # it is the other port's
                        outcomes[service, method.name] = role, status, text
    assert len(outcomes) >= 32
    return outcomes


def admitted(outcomes, refusal):
    return {name for (_, name), (_, status, _) in outcomes.items() if status != refusal}


def test_the_table_is_what_the_server_describes(site):
    _, listeners = site()
    for listener in listeners:
        described = listener.ask("GET", "/api-description", {}).json()["paths"]
        rows = (route for route in ROUTES if route.port in listener.roles)
        assert set(described) == {
            CHOSEN.get(route.pattern, route.pattern).removesuffix("/{rest}") for route in rows
        }


def test_the_docs_list_exactly_the_open_routes():
    page = (ROOT / "docs/access.md").read_text()
    section = page.partition("\n## Open routes\n")[2].partition("\n## ")[0]
    cells = [line.split("|")[2] for line in section.splitlines() if line.startswith("| ")]
    listed = {name.split()[-1] for name in re.findall(r"`([^`]+)`", "".join(cells))}
    names = {"model": "M", "version": "V", "rest": "FILE"}
    paths = {path.format(**names) for _, path in OPEN}
    assert listed == paths | OPEN_METHODS


@pytest.mark.parametrize("layout", ["apart", "shared", "unix"])
@pytest.mark.parametrize("door", ["torchserve", "serve"])
def test_every_route_needs_its_own_key_unless_listed(site, door, layout):
    server, listeners = site(door, layout, "trust_loopback=false\nkey_file=key_file.json")
    keys = read_keys(server)
    for listener, route, method in each_call(listeners):
        if is_open(route):
            assert listener.ask(method, route.path, {}).status in (200, 503), route
            continue
        refused = wrong_keys(keys, key_name(route))
        for headers in refused if method == route.methods[0] else refused[:1]:
            assert listener.ask(method, route.path, headers).status == 401, (route, method, headers)
    assert metric_free(listeners, "ts_inference_requests_total")
    for listener, route, method in each_call(listeners):
        if not is_open(route) and method == route.methods[0]:
            assert listener.ask(method, route.path, bearer(keys[key_name(route)])).status != 401


def metric_free(listeners, name):
    """Whether no request has been counted under that name."""
    [listener] = [each for each in listeners if "metrics" in each.roles]
    return not re.search(rf"^{name}\S* [1-9]", listener.ask("GET", "/metrics", {}).text, re.M)


def test_every_grpc_method_needs_its_own_key_unless_listed(site):
    server, _ = site()
    keys = read_keys(server)
    for headers in ({}, {"authorization": f"Bearer {keys['API']}"}):
        assert admitted(grpc_statuses(server, **headers), "16") == OPEN_METHODS
    for name in ROLES[:2]:
        outcomes = grpc_statuses(server, authorization=f"Bearer {keys[name]}")
        for (_, method), (role, status, _) in outcomes.items():
            assert (status != "16") == (role == name or method in OPEN_METHODS), method


def test_an_expired_key_opens_nothing(site):
    server, listeners = site(config="token_expiration_min=0.001")
    keys = read_keys(server)
    wait_until(lambda: listeners[1].ask("GET", "/models", bearer(keys["management"])).status == 401)
    for listener, route, method in each_call(listeners):
        if not is_open(route) and key_name(route) != "API":
            assert listener.ask(method, route.path, bearer(keys[route.role])).status == 401, route
    for name in ROLES[:2]:
        outcomes = grpc_statuses(server, authorization=f"Bearer {keys[name]}")
        assert admitted(outcomes, "16") == OPEN_METHODS


@pytest.mark.parametrize("layout", ["apart", "shared", "unix"])
def test_loopback_trust_refuses_other_sites_on_every_route(site, layout):
    server, listeners = site("serve", layout)
    for listener, route, method in each_call(listeners):
        for headers in OTHER_SITES if method == route.methods[0] else OTHER_SITES[:1]:
            status = listener.ask(method, route.path, headers).status
            assert (status != 403) == is_open(route), (route, method, headers)
    assert admitted(grpc_statuses(server, origin="http://site.example"), "7") == OPEN_METHODS
    own_page = {"Origin": "http://localhost:3000", "Sec-Fetch-Site": "cross-site"}
    for headers in (own_page, {"Sec-Fetch-Site": "none"}):
        assert listeners[0].ask("GET", "/v2", headers).status == 200


def test_an_inference_key_closes_management_on_its_port(site):
    env = {"TORCHD_INFERENCE_KEY": "a-key-for-inference-alone"}
    _, [listener] = site("serve", "shared", env=env)
    for route, method in listener.calls():
        assert (listener.ask(method, route.path, {}).status != 401) == is_open(route), route


def test_what_loads_or_removes_code_needs_the_model_api(site):
    server, listeners = site()
    keys = read_keys(server)
    for route, method in listeners[1].calls():
        if route.method in ("GET", "OPTIONS") or route.role != "management" or is_open(route):
            continue
        reply = listeners[1].ask(method, route.path, bearer(keys[key_name(route)]))
        assert (reply.status != 405) == ((route.method, route.pattern) in NEED_NO_SWITCH), route
        assert reply.status != 405 or "--enable-model-api" in reply.text
    outcomes = grpc_statuses(server, authorization=f"Bearer {keys['management']}")
    switched = {name for (_, name), (*_, text) in outcomes.items() if "--enable-model-api" in text}
    assert switched == SWITCHED_METHODS


def spellings(path):
    encoded = "/" + "".join(f"%{ord(c):02x}" for c in path[1:])
    return [
        *(f"/{path}", f"{path}/", f"{path}//", path.replace("/", "//"), path.upper(), path[1:]),
        *(encoded, encoded.replace("%", "%25"), path.replace("/", "\\"), f"/.{path}"),
        *(f"{path}{tail}" for tail in ("%00", "%00/ping", ";/ping", "?/ping", "#/ping", "%20")),
        *(f"{path}{tail}" for tail in ("/../../../../ping", "/api-description", "/.")),
        *(f"{head}{path}" for head in ("/ping/..", "/ping/%2e%2e", "/ping%00", "/metrics/..")),
        *(f"{head}{path}" for head in ("/v2/health/live/../../..", "http://localhost")),
    ]


def test_odd_spellings_reach_nothing_that_needs_a_key(site):
    _, [listener] = site(layout="shared")
    wait_until(lambda: listener.ask("GET", "/v2/health/ready", {}).status == 200)
    pages = {listener.ask("GET", path, {}).body for path in ("/ping", "/api-description")}
    disguise = {"X-HTTP-Method-Override": "OPTIONS", "X-Original-URL": "/ping"}
    for route in (route for route in ROUTES if not is_open(route)):
        for path in spellings(route.path):
            reply = listener.ask(route.method or "POST", path, disguise)
            is_probe = reply.body in pages or b'"ready":' in reply.body
            assert is_probe or reply.status in (400, 401, 404, 405), (route, path)
            assert reply.status != 400 or "%00" in path, (route, path)
    assert metric_free([listener], "ts_inference_requests_total")


def test_a_refused_body_is_neither_kept_nor_inflated(start, model):
    server = start("--models", "m", flags=[], config="max_buffered_size=100000")
    bomb = gzip.compress(bytes(20 << 20), 1)
    head = "POST /v2/models/m/infer HTTP/1.1\r\nHost: a\r\nContent-Encoding: gzip\r\n"
    with connect(server) as client:
        client.sendall(f"{head}Content-Length: 99999\r\nExpect: 100-continue\r\n\r\n".encode())
        assert b" 400 " in client.recv(100)
    # Were it kept, or inflated, it would be refused for its size.
    reply = server.infer(
        "POST", "/v2/models/m/infer", bomb * 9, headers={"Content-Encoding": "gzip"}
    )
    assert reply.json()["type"] == "InvalidKeyException"
    with Bare(grpc_port(server)) as client:
        stream = client.call(INFERENCE + "Predictions", end=False, grpc_encoding="gzip")
        assert client.result(stream)[0]["grpc-status"] == "7"


@pytest.mark.parametrize("chunked", [False, True])
def test_open_routes_hold_no_body(start, model, chunked):
    """Or a caller with no key could fill max_buffered_size, and so stop those with one."""
    server = start("--models", "m", flags=[], config="max_buffered_size=100000")
    body = bytes(1 << 20)
    for port in range(server.port, server.port + 3):
        with socket.create_connection(("127.0.0.1", port), timeout=20) as client:
            framing = "Transfer-Encoding: chunked" if chunked else f"Content-Length: {len(body)}"
            client.sendall(
                f"POST /api-description HTTP/1.1\r\nHost: a\r\n{framing}\r\n\r\n".encode()
            )
            client.sendall(b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body) if chunked else body)
            reply = read_reply(client)
            assert (reply.status, json.load(reply)["openapi"]) == (200, "3.0.1")
    wait_until(lambda: metric(server, "torchd_buffered_bytes") == 0)
