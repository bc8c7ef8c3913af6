"""Vertex AI's variables and envelope, the settings behind them, and models in Google's store."""

import json
import urllib.parse

import pytest
from harness import free_ports, request, run_torchd, together, write_mar, write_model
from harness.origin import NO_PROXY, Origin
from harness.puppet import Puppet
from harness.settings import filled_by_platform

ECHO = """
    def handle(data, context):
        return data and [[row, context.get_request_parameters(i)] for i, row in enumerate(data)]
"""
IDS = {"AIP_ENDPOINT_ID": "12", "AIP_DEPLOYED_MODEL_ID": "34"}
DEFAULT_ROUTE = "/v1/endpoints/12/deployedModels/34"


@pytest.fixture
def vertex(launch):
    """`torchd serve`, told all by variables, but kept on loopback."""

    def run(*args, **variables):
        port = free_ports()
        flags = ["--host", "127.0.0.1", "--disable-token-auth", "--envelope", "json"]
        env = {"AIP_HTTP_PORT": port, **IDS, **variables}
        return launch(["serve", *flags, *args], port, env=env)

    return run


def predict(server, path=f"{DEFAULT_ROUTE}:predict", **document):
    reply = server.infer("POST", path, json=document)
    assert reply.status == 200, reply.text
    return reply.json()["predictions"]


def test_variables_alone_start_a_model_whose_batch_keeps_bytes_and_parameters(vertex, tmp_path):
    write_mar(tmp_path / "artifacts/any.mar", ECHO, config="batchSize: 2\nmaxBatchDelay: 20000")
    (tmp_path / "artifacts/environment.json").write_text("{}")
    (tmp_path / "full.properties").write_text("adaptive_batching=false")
    server = vertex("--ts-config", "full.properties", AIP_STORAGE_URI=tmp_path / "artifacts")
    server.wait_ready()
    assert server.infer("GET", DEFAULT_ROUTE).json() == {"ready": True}
    assert server.describe("model")["state"] == "READY"
    picture = {"image": {"b64": "/wA="}}
    documents = [{"instances": [picture, 2], "parameters": {"top": 5}}, {"instances": [3]}]
    assert together(lambda document: predict(server, **document), documents) == [
        [[picture, {"top": 5}], [2, {"top": 5}]],
        [[3, {}]],
    ]
    assert f"inference_address=http://127.0.0.1:{server.port}, from AIP_HTTP_PORT" in server.log


def test_an_address_of_the_properties_file_stays(vertex, store, tmp_path):
    port = free_ports()
    (tmp_path / "own.properties").write_text(f"metrics_address=http://127.0.0.1:{port}")
    vertex("--ts-config", "own.properties", write_model(store / "m", ECHO)).wait_ready()
    assert request(port, "GET", "/metrics").status == 200


@pytest.mark.parametrize(("predict_route", "health_route"), [("/v1/predict", "/"), ("/p/", "/h")])
def test_chosen_routes_need_a_key_and_a_ready_model(serve, store, predict_route, health_route):
    puppet = Puppet(store)
    puppet.set("hold-load")
    routes = ["--predict-route", predict_route, "--health-route", health_route]
    server = serve(store / "puppet", *routes, env={"TORCHD_INFERENCE_KEY": "k" * 32}, ready=False)
    assert server.infer("GET", health_route).status == 503
    puppet.clear("hold-load")
    server.wait_ready()
    assert server.infer("GET", health_route).status == 200
    assert server.infer("POST", predict_route, json={}).status == 401
    key = {"Authorization": "Bearer " + "k" * 32}
    assert server.infer("POST", predict_route.rstrip("/"), json={}, headers=key).status == 200
    assert server.manage("POST", predict_route, json={}, headers=key).status == 404
    assert {predict_route, health_route} < set(
        server.infer("GET", "/api-description").json()["paths"]
    )


def test_torchserves_recipe_runs_as_it_did(start, store, tmp_path):
    write_mar(store / "a.mar", ECHO)
    write_mar(store / "b.mar", "def handle(data, context): return data and ['b']")
    env = {
        "AIP_HTTP_PORT": 7080,
        "AIP_PREDICT_ROUTE": "/predictions/b",
        "AIP_HEALTH_ROUTE": "/ping",
        "AIP_STORAGE_URI": tmp_path / "unread",
    }
    server = start("--models", "a.mar", "b.mar", config="service_envelope=json", env=env)
    assert server.infer("GET", "/ping").json() == {"status": "Healthy"}
    assert predict(server, "/predictions/b", instances=[1]) == ["b"]
    assert "AIP_STORAGE_URI is not loaded" in server.log
    assert "AIP_HTTP_PORT is ignored: Vertex AI calls port 7080" in server.log


def test_config_names_each_variable_and_keys_stay_on(tmp_path):
    env = {"AIP_HTTP_PORT": 8081, "AIP_HEALTH_ROUTE": "/up", **IDS}
    env["AIP_STORAGE_URI"] = "http://127.0.0.1:1/m.mar?secret"
    filled, log = filled_by_platform(tmp_path, "serve", env=env)
    assert filled == {
        "platform": ("vertex", "AIP_HTTP_PORT"),
        "inference_address": ("http://0.0.0.0:8081", "AIP_HTTP_PORT"),
        "management_address": ("http://127.0.0.1:8082", "AIP_HTTP_PORT"),
        "metrics_address": ("http://127.0.0.1:8083", "AIP_HTTP_PORT"),
        "health_route": ("/up", "AIP_HEALTH_ROUTE"),
        "predict_route": (f"{DEFAULT_ROUTE}:predict", "AIP_ENDPOINT_ID and AIP_DEPLOYED_MODEL_ID"),
        "load_models": ("model=http://127.0.0.1:1/m.mar?***", "AIP_STORAGE_URI"),
    }
    assert all(f"{key}={value}" in log for key, (value, _) in filled.items() if key != "platform")
    assert "Keys are on" in log and "secret" not in log
    assert filled_by_platform(tmp_path, "serve", "--platform", "none", env=env) == ({}, "")


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("AIP_HTTP_PORT", "http", "AIP_HTTP_PORT: expected a whole number"),
        ("AIP_PREDICT_ROUTE", "predict", "predict_route from AIP_PREDICT_ROUTE: expected a path"),
        ("AIP_HEALTH_ROUTE", "/up?now", "health_route from AIP_HEALTH_ROUTE: expected a path"),
        ("AIP_STORAGE_URI", "a,b", "AIP_STORAGE_URI: a model's location cannot hold a ','"),
    ],
)
def test_a_bad_variable_is_named(tmp_path, name, value, words):
    done = run_torchd(tmp_path, "config", "serve", env={"AIP_HTTP_PORT": 8080, name: value})
    assert done.returncode == 1 and words in done.stdout, done.stdout


class Google(Origin):
    """The bucket `b`, which lists two objects a page, and the metadata server with its token."""

    def __init__(self):
        super().__init__()
        self.objects = {}
        self.paths["/storage/v1/b/b/o"] = self.guarded(self.page)
        self.paths["/computeMetadata/v1/instance/service-accounts/default/token"] = self.token
        self.env = {
            **NO_PROXY,
            "STORAGE_EMULATOR_HOST": self.url,
            "GCE_METADATA_HOST": self.url.removeprefix("http://"),
            "GOOGLE_OAUTH_ACCESS_TOKEN": None,
        }

    def put(self, name, content):
        self.objects[name] = content
        path = "/storage/v1/b/b/o/" + urllib.parse.quote(name, safe="")
        self.paths[path] = self.guarded(lambda query: query["alt"] == "media" and content)

    def token(self, request):
        status = 200 if request.headers["Metadata-Flavor"] == "Google" else 403
        request.reply(status, b'{"access_token": "t0ken", "expires_in": 3599}')

    def guarded(self, answer):
        def handle(request):
            if request.headers["Authorization"] != "Bearer t0ken":
                return request.reply(401)
            request.reply(200, answer(dict(urllib.parse.parse_qsl(request.path.split("?")[1]))))

        return handle

    def page(self, query):
        names = sorted(name for name in self.objects if name.startswith(query.get("prefix", "")))
        first = int(query.get("pageToken", 0))
        page = {"items": [{"name": name} for name in names[first : first + 2]]} if names else {}
        if names[first + 2 :]:
            page["nextPageToken"] = f"+{first + 2}"
        return json.dumps(page).encode()


@pytest.fixture
def google():
    with Google() as store:
        yield store


@pytest.mark.parametrize("uri", ["gs://b/x/folder", "gs://b/x/packed/", "gs://b/x/packed/m.mar"])
def test_storage_uri_is_a_folder_or_an_archive_in_a_bucket(vertex, google, tmp_path, uri):
    source = "def handle(data, context): return data and [open('deep/a b#.txt').read()]"
    files = {"deep/a b#.txt": "found", "deep/__init__.py": ""}
    folder = write_model(tmp_path / "m", source, files=files)
    for file in filter(lambda path: path.is_file(), folder.rglob("*")):
        google.put(f"x/folder/{file.relative_to(folder)}", file.read_bytes())
    google.put("x/folder/deep/", b"")
    google.put("x/folder2/handler.py", b"raise SystemExit")
    google.put("x/packed/m.mar", write_mar(tmp_path / "m.mar", source, files=files).read_bytes())
    server = vertex(AIP_STORAGE_URI=uri, **google.env)
    server.wait_ready()
    assert predict(server, instances=[1]) == ["found"]
    server.stop()
    assert "t0ken" not in server.log and list((tmp_path / "tmp").iterdir()) == []


@pytest.mark.parametrize(
    ("uri", "env", "words"),
    [
        ("gs://b/none", {}, "There is no such object or folder"),
        ("gs://b/climbs", {}, "'climbs/../../out' has no name that a file can have"),
        ("gs://b/large", {}, "larger than max_download_size"),
        ("gs://b/large", {"GCE_METADATA_HOST": None}, "Cannot list it anonymously"),
        (
            "gs://b/large",
            {"GOOGLE_OAUTH_ACCESS_TOKEN": "old"},
            "this token: The server answered 401",
        ),
        ("gs://b/large", {"GOOGLE_OAUTH_ACCESS_TOKEN": "a\nb"}, "token is empty or malformed"),
    ],
)
def test_a_failed_download_names_its_cause_and_leaves_nothing(
    google, tmp_path, ports, uri, env, words
):
    for name in ("climbs/../../out", "large/a", "large/b"):
        google.put(name, b"123456")
    (tmp_path / "small.properties").write_text("max_download_size=1000")
    google.put("large/c", bytes(995))
    args = ["serve", uri, *ports, "--ts-config", "small.properties"]
    done = run_torchd(tmp_path, *args, env={**google.env, **env})
    assert done.returncode == 1 and words in done.stdout, done.stdout
    assert list((tmp_path / "tmp").iterdir()) == []


def test_a_client_gets_no_use_of_the_servers_token_unless_allowed(start, google):
    reply = start(env=google.env).manage("POST", "/models?url=gs://b/m.mar")
    assert reply.status == 404 and "Add it to allowed_urls" in reply.text
    assert google.requests == []
