"""hf:// URLs, against a stand-in for the hub on loopback and the hub's own client."""

import hashlib
import re
import threading

import huggingface_hub
import numpy as np
import onnx
import pytest
from harness import ROOT, TORCHD, python_of, run_torchd
from harness.origin import NO_PROXY, Origin
from harness.terminal import Terminal

from bench import torchserve
from bench.ports import free_ports

DIGITS = (ROOT / "examples/digits/digits.onnx").read_bytes()
SEVEN = (ROOT / "examples/digits/seven.json").read_text()
URL, COMMIT = "hf://org/net/onnx/digits.onnx", "c" * 40


class Hub:
    """As the real one, it has large files on another host."""

    def __init__(self, front, storage, home):
        self.front, self.storage, self.cache = front, storage, home / "hub"
        self.token = None
        self.send = self.send_range
        unset = ["HF_TOKEN", "HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN_PATH"]
        self.env = {**NO_PROXY, **dict.fromkeys(unset), "HF_ENDPOINT": front.url, "HF_HOME": home}
        self.env["TORCHD_PYTHON"] = python_of("onnx")
        self.add("onnx/digits.onnx", DIGITS)

    def add(self, file, content, revision="main", commit=COMMIT):
        digest = hashlib.sha256(content).hexdigest()
        self.storage.paths[f"/{digest}"] = lambda request: self.send(request, content)

        def resolve(request):
            if self.token and request.headers["Authorization"] != f"Bearer {self.token}":
                return request.reply(401)
            facts = {"X-Repo-Commit": commit, "X-Linked-Etag": f'"{digest}"'}
            facts |= {"X-Linked-Size": len(content), "Location": f"{self.storage.url}/{digest}"}
            return request.reply(302, **facts)

        for each in (revision, commit):
            self.front.paths[f"/org/net/resolve/{each}/{file}"] = resolve

    def send_range(self, request, content, most=None):
        start = int(re.search(r"\d+", request.headers["Range"] or "0")[0])
        rest = content[start:]
        request.reply(206 if start else 200, rest[:most], **{"Content-Length": len(rest)})

    def ranges(self):
        return [request.headers["Range"] for request in self.storage.requests]


@pytest.fixture
def hub(tmp_path):
    with Origin() as front, Origin() as storage:
        yield Hub(front, storage, tmp_path / "hf")


@pytest.fixture
def fail(hub, tmp_path, ports):
    def run(url=URL, **env):
        done = run_torchd(tmp_path, "serve", *ports, url, env={**hub.env, **env})
        assert done.returncode == 1, done.stdout
        return done.stdout

    return run


@pytest.fixture
def reads_digits(hub, serve):
    def run(url=URL, **env):
        server = serve(url, env={**hub.env, **env})
        assert server.predict("digits", SEVEN).json()["label"] == [7]
        server.stop()
        return server.log

    return run


def test_file_comes_once_into_the_cache_of_the_hubs_client(hub, reads_digits):
    reads_digits()
    reads_digits()
    assert hub.ranges() == [None]
    found = huggingface_hub.try_to_load_from_cache("org/net", "onnx/digits.onnx", hub.cache)
    with open(found, "rb") as file:
        assert file.read() == DIGITS
    assert not huggingface_hub.scan_cache_dir(hub.cache).warnings


def test_cache_stands_in_for_a_hub_that_is_away(hub, reads_digits, fail):
    assert "not in the cache" in fail(HF_HUB_OFFLINE="1")
    reads_digits()
    hub.front.requests.clear()
    reads_digits(HF_HUB_OFFLINE="1")
    assert not hub.front.requests
    hub.front.paths["/org/net/resolve/main/onnx/digits.onnx"] = lambda request: request.reply(503)
    assert "An earlier download stands in" in reads_digits()


def test_revision_chooses_the_file(hub, reads_digits):
    hub.add("onnx/digits.onnx", b"broken", commit="d" * 40)
    hub.add("onnx/digits.onnx", DIGITS, "refs%2Fpr%2F1")
    reads_digits("hf://org/net@refs%2Fpr%2F1/onnx/digits.onnx")
    assert (hub.cache / "models--org--net/refs/refs/pr/1").read_text() == COMMIT
    reads_digits(f"hf://org/net@{COMMIT}/onnx/digits.onnx")


def test_dropped_connection_goes_on_where_it_broke(hub, reads_digits):
    part = len(DIGITS) // 3 + 1
    hub.send = lambda request, content: hub.send_range(request, content, part)
    reads_digits()
    assert hub.ranges() == [None, f"bytes={part}-", f"bytes={2 * part}-"]


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_next_start_goes_on_where_the_last_gave_up(hub, reads_digits, fail, takes_ranges):
    hub.send = lambda r, content: (
        r.reply(500) if r.headers["Range"] else hub.send_range(r, content, 99)
    )
    assert "The next try goes on from byte 99" in fail()
    hub.send = (
        hub.send_range if takes_ranges else lambda request, content: request.reply(200, content)
    )
    reads_digits()
    assert hub.ranges()[-1] == "bytes=99-"


def test_damaged_download_is_not_kept(hub, reads_digits, fail):
    hub.send = lambda request, content: request.reply(200, content[::-1])
    assert "SHA-256" in fail()
    hub.send = hub.send_range
    reads_digits()


@pytest.mark.parametrize("source", ["variable", "file"])
def test_token_goes_to_the_hub_alone(hub, reads_digits, fail, source):
    hub.token = "hf_secret"
    assert "set HF_TOKEN" in fail()
    hub.cache.parent.mkdir(exist_ok=True)
    (hub.cache.parent / "token").write_text("hf_secret\r\n" if source == "file" else "stale")
    assert "secret" not in reads_digits(HF_TOKEN="hf_secret" if source == "variable" else None)
    assert [request.headers["Authorization"] for request in hub.storage.requests] == [None]


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("hf://org/net", "Name one file"),
        ("hf://org/net/../../x.onnx", "Name one file"),
        ("hf://org/net@..%2F../x.onnx", "Name one file"),
        ("hf://org/net/absent.onnx", "no such model, revision or file"),
    ],
)
def test_wrong_name_is_explained_and_leaves_nothing(hub, fail, url, words):
    assert words in fail(url)
    assert not hub.cache.exists()


def test_endpoint_without_a_scheme_gets_no_token_in_the_clear(hub, fail):
    endpoint = hub.front.url.removeprefix("http://")
    assert "must start with https://" in fail(HF_ENDPOINT=endpoint, HF_TOKEN="hf_secret")
    assert not hub.front.requests


def test_hub_cannot_name_files_outside_the_cache(hub, fail):
    hub.add("onnx/digits.onnx", DIGITS, commit="../../../escape")
    assert "lacks the file's commit" in fail()


def test_files_that_belong_together_come_together(hub, serve, fail, tmp_path):
    model = onnx.load_from_string(DIGITS)
    for weights in model.graph.initializer:
        weights.CopyFrom(
            onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weights), weights.name)
        )
    outside = {"save_as_external_data": True, "location": "split.onnx_data"}
    onnx.save(model, tmp_path / "split.onnx", **outside)
    for name in ("split.onnx", "split.onnx_data"):
        hub.add(name, (tmp_path / name).read_bytes())
    server = serve("hf://org/net/split.onnx", env=hub.env)
    assert server.predict("split", SEVEN).json()["label"] == [7]

    names = ["q/m-00001-of-00002.gguf", "q/m-00002-of-00002.gguf", "s/m.bin", "s/tokenizer.bin"]
    for name in names:
        hub.add(name, name.encode())
    for name in names[::2]:
        fail(f"hf://org/net/{name}")
    folder = hub.cache / "models--org--net/snapshots" / COMMIT
    assert [(folder / name).read_text() for name in names] == names


def test_clients_need_allowed_urls_and_the_cache_outlives_their_model(hub, start):
    server = start(config="allowed_urls=hf://org/.*", env=hub.env)
    reply = server.manage("POST", "/models?url=hf://other/net/digits.onnx")
    assert (reply.status, "Add it to allowed_urls" in reply.text) == (404, True)
    assert not hub.front.requests
    for _ in range(2):
        assert server.manage("POST", f"/models?url={URL}&initial_workers=1").status == 200
        assert server.predict("digits", SEVEN).json()["label"] == [7]
        assert server.manage("DELETE", "/models/digits").status == 200
    assert hub.ranges() == [None]


def test_restart_takes_the_hubs_file_and_not_its_namesake_in_the_store(
    hub, launch, store, tmp_path
):
    (store / "digits.onnx").write_text("another model")
    port = free_ports(torchserve.PORT_COUNT)
    torchserve.start_args(tmp_path, port, "store", {"default_workers_per_model": 1})
    args = ["--start", "--foreground", "--disable-token-auth", "--model-store", "store"]
    for models in (["--models", URL], []):
        server = launch([*args, *models], port, env={**hub.env, "LOG_LOCATION": None})
        server.wait_log("Model server started.")
        assert server.predict("digits", SEVEN).json()["label"] == [7]
        server.stop()
    assert hub.ranges() == [None]


def test_terminal_shows_a_bar(hub, tmp_path, ports):
    seen = threading.Event()

    def slowly(request, content):
        request.reply(200, content[:100], **{"Content-Length": len(content)})
        seen.wait(40)
        request.wfile.write(content[100:])

    hub.send = slowly
    with Terminal(tmp_path, [TORCHD, "serve", *ports, URL], hub.env) as terminal:
        terminal.wait_for(r"\rDownloading digits.onnx \[ +\] 0.0 of ")
        seen.set()
        terminal.wait_for("is READY")
        terminal.process.terminate()
        assert terminal.wait() == 0


@pytest.mark.full
@pytest.mark.timeout(600)
def test_real_model_comes_by_name(serve, tmp_path):
    url = "minilm=hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
    server = serve(
        url, "--python", python_of("onnx"), env={"HF_HUB_CACHE": tmp_path / "hub"}, ready=False
    )
    ids = {"input_ids": [[101, 102]], "attention_mask": [[1, 1]], "token_type_ids": [[0, 0]]}
    assert np.shape(server.predict("minilm", json=ids, timeout=500).json()) == (1, 2, 384)
