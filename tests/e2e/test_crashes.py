"""SIGKILL before each call that changes a file leaves the old state or the new, and no litter."""

import contextlib
import hashlib
import http.client
import json
import os
import subprocess
import tarfile
import time
import uuid

import pytest
from harness import BUILD, Server, free_ports, wait_until, write_mar, write_model
from harness.commands import run_ours
from harness.files import saying
from harness.killing import Sweep, assert_outlasts_a_power_cut, build_killer, is_draft, preloading
from harness.origin import NO_AWS, NO_PROXY
from harness.server import torchd_env
from harness.workflows import write_war

OPEN = ("--disable-token-auth", "--enable-model-api")
STARTED = "Model server started."
WHOLE = pytest.param(True, id="whole", marks=[pytest.mark.full, pytest.mark.timeout(3000)])


@pytest.fixture(scope="module")
def killer(tmp_path_factory):
    return build_killer(tmp_path_factory.mktemp("killer"))


@pytest.fixture(params=[pytest.param(False, id="sample"), WHOLE])
def sweep(request, killer, tmp_path):
    return Sweep(killer, tmp_path, request.param)


@pytest.fixture
def archives(tmp_path):
    return {w: write_mar(tmp_path / "m.mar", saying(w)).read_bytes() for w in ("old", "new")}


class Site:
    """One command line, run again and again in a sweep's folder."""

    def __init__(self, sweep, *args, env=None):
        self.folder, self.port = sweep.folder, free_ports()
        self.store = self.folder / "store"
        self.store.mkdir(exist_ok=True)
        self.args = [*args, "--port", self.port]
        self.env = {**NO_AWS, **NO_PROXY, "LOG_LOCATION": None, **(env or {})}

    @contextlib.contextmanager
    def running(self, **env):
        """Afterwards nothing of a killed run is left."""
        server = Server(self.folder, self.args, self.port, {**self.env, **env})
        try:
            server.wait_log(STARTED)
            server.wait_ready()
            yield server
        finally:
            print(server.log[-3000:])
            server.stop()
        assert not os.listdir(self.folder / "tmp")
        assert not list(filter(is_draft, self.folder.rglob("*")))

    def acting(self, steps=lambda server: None):
        def act(env):
            server = Server(self.folder, self.args, self.port, {**self.env, **env})

            def has_settled():
                return server.process.poll() is not None or (
                    STARTED in server.log and server.infer("GET", "/v2/health/ready").status == 200
                )

            try:
                with contextlib.suppress(ConnectionError, http.client.HTTPException):
                    wait_until(has_settled, "the start or the kill", timeout=100)
                    steps(server)
            finally:
                server.process.terminate()
                server.process.wait(50)
                server.stop()
            return server.process

        return act

    def is_kept(self, path):
        return not is_draft(path) and not path.startswith(f"{self.folder}/tmp/")


def torchserve(sweep, *args, flags=OPEN, env=None):
    site = Site(sweep, "--start", "--foreground", "--model-store", "store", *flags, *args, env=env)
    site.args += ["--grpc-port", site.port + 3]
    (site.folder / "config.properties").write_text("default_workers_per_model=1\nmax_snapshots=2\n")
    return site


def unreachable(request):
    request.reply(503)


@pytest.mark.parametrize(("scheme", "plain"), [("http", None), ("s3", "1")])
def test_download_that_replaces_another(sweep, origin, archives, scheme, plain):
    url = f"{origin.url}/b/m.mar" if scheme == "http" else "s3://b/m.mar"
    keys = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret"}
    site = torchserve(sweep, "--ncs", "--models", url, env={"AWS_ENDPOINT_URL": origin.url, **keys})
    origin.paths["/b/m.mar"] = archives["old"]
    with site.running():
        origin.paths["/b/m.mar"] = archives["new"]

    def check():
        [word] = [w for w in archives if archives[w] == (site.store / "m.mar").read_bytes()]
        origin.paths["/b/m.mar"] = unreachable
        with site.running() as server:
            assert server.predict("m", "x").text == word
            assert server.manage("DELETE", "/models/m").status == 200
        assert not os.listdir(site.store)  # it was still known for a download
        origin.paths["/b/m.mar"] = archives["new"]

    calls = sweep.run(site.acting(), check, KILLER_PLAIN=plain)
    assert assert_outlasts_a_power_cut(calls, site.is_kept) == 2


@pytest.mark.parametrize("plain", [None, "1"])
def test_snapshots_of_a_registration_and_an_unregistration(sweep, origin, archives, plain):
    origin.paths = {f"/{word}.mar": content for word, content in archives.items()}
    site = torchserve(sweep)
    snapshots = site.folder / "logs/config"

    def register(server, word):
        path = f"/models?model_name={word}&url={origin.url}/{word}.mar%3Fsig=1"
        assert server.manage("POST", path).status == 200

    with site.running() as server:
        register(server, "old")

    def steps(server):
        register(server, "new")
        assert server.manage("DELETE", "/models/old").status == 200

    def check():
        for snapshot in snapshots.glob("*.cfg"):
            assert snapshot.read_text().splitlines()[-1].startswith("model_snapshot=")
            assert snapshot.read_text().endswith("}\n")
        with site.running() as server:
            names = [m["modelName"] for m in server.manage("GET", "/models").json()["models"]]
            assert names in (["old"], ["new", "old"], ["new"])
            assert [server.predict(name, "x").text for name in names] == names
            assert "skipped" not in server.log
        files = [path.name for path in site.store.glob("*.mar")]
        assert {*os.listdir(site.store)} == {*files, *(f".{file}.download" for file in files)}
        assert all((site.store / file).read_bytes() == archives[file[:3]] for file in files)

    calls = sweep.run(site.acting(steps), check, KILLER_PLAIN=plain)
    assert assert_outlasts_a_power_cut(calls, site.is_kept) >= 5


def test_unpacking_of_each_kind_of_archive(sweep, origin, archives, tmp_path):
    origin.paths["/m.mar"] = archives["new"]
    with tarfile.open(tmp_path / "t.tar.gz", "w:gz") as archive:
        archive.add(write_model(tmp_path / "t", saying("tar")), "t")
    functions = "def f(data, context): return data and ['war']\ng = f"
    write_war(tmp_path / "w.war", "models: {}\ndag: {f: [g]}", functions)
    site = Site(sweep, "serve", f"{origin.url}/m.mar", tmp_path / "t.tar.gz", tmp_path / "w.war")

    def check():
        with site.running() as server:
            assert [server.predict(name, "x").text for name in "mt"] == ["new", "tar"]
            assert server.infer("POST", "/wfpredict/w", "x").text == "war"

    sweep.run(site.acting(), check)


def test_download_into_the_hubs_cache(sweep, origin):
    def publish(word, commit):
        content = saying(word).encode()
        facts = {"X-Repo-Commit": commit, "ETag": hashlib.sha256(content).hexdigest()}
        for revision in ("main", commit):
            origin.paths[f"/o/n/resolve/{revision}/m.py"] = lambda r: r.reply(200, content, **facts)

    env = {"HF_ENDPOINT": origin.url, "HF_HOME": sweep.folder / "hf", "HF_HUB_CACHE": None}
    env |= {"HF_HUB_OFFLINE": None, "HF_TOKEN": None, "PYTHONDONTWRITEBYTECODE": 1}
    site = Site(sweep, "serve", "hf://o/n/m.py", env=env)
    publish("old", "a" * 40)
    with site.running():
        publish("new", "b" * 40)
    cache = site.folder / "hf/hub/models--o--n"

    def check():
        commit = (cache / "refs/main").read_text()
        assert (cache / f"snapshots/{commit}/m.py").read_text() in (saying("old"), saying("new"))
        with site.running() as server:
            assert server.predict("m", "x").text == "new"
        assert not list(cache.glob("blobs/*.incomplete"))

    calls = sweep.run(site.acting(), check)
    assert assert_outlasts_a_power_cut(calls, site.is_kept) == 3


def test_key_file(sweep):
    site = torchserve(sweep, "--ncs", flags=())
    keys = site.folder / "key_file.json"
    keys.write_text('{"management": {"key": "of a killed run"}}')
    keys.chmod(0o600)

    def check():
        assert not keys.exists() or json.loads(keys.read_text())["management"]["key"]
        for path in [*site.folder.glob("key_file*"), *site.folder.glob(".torchd-*")]:
            assert path.stat().st_mode & 0o077 == 0
        with site.running() as server:
            key = json.loads(keys.read_text())["management"]["key"]
            headers = {"Authorization": f"Bearer {key}"}
            assert server.manage("GET", "/models", headers=headers).status == 200
        assert not list(site.folder.glob("key_file*"))

    calls = sweep.run(site.acting(), check)
    assert assert_outlasts_a_power_cut(calls, site.is_kept) == 1


def content_of(path):
    if path.is_dir():
        return {str(f.relative_to(path)): f.read_bytes() for f in path.rglob("*") if f.is_file()}
    return path.read_bytes()


@pytest.mark.parametrize("form", ["default", "zip-store", "tgz", "no-archive"])
def test_archiver_that_replaces_its_output(sweep, form):
    folder, out = sweep.folder, sweep.folder / "out"
    out.mkdir()
    line = "torch-model-archiver --model-name m -v 1 --handler h.py --export-path out -f"
    line += f" --archive-format {form}"

    def pack(word):
        (folder / "h.py").write_text(saying(word))
        assert run_ours(folder, line).returncode == 0
        [target] = out.iterdir()
        return target, content_of(target)

    (target, new), (_, old) = pack("new"), pack("old")
    (folder / "h.py").write_text(saying("new"))

    def act(env):
        name, *args = line.split()
        env = torchd_env(folder, {"SOURCE_DATE_EPOCH": None, **env})
        command = [BUILD / "bin" / name, *args]
        process = subprocess.Popen(command, cwd=folder, env=env, start_new_session=True)
        process.wait(50)
        return process

    def check():
        assert content_of(target) in (old, new)
        assert pack("new") == (target, new)

    calls = sweep.run(act, check)
    assert assert_outlasts_a_power_cut(calls, lambda path: not is_draft(path)) == 1


# Stands in for pip, whose own hundreds of calls all fall in the folder that is not yet complete.
INSTALLER = """
import os, sys
target = sys.argv[sys.argv.index("--target") + 1]
os.mkdir(target)
with open(os.path.join(target, "dep.py"), "w") as file:
    print("WORD = 'half'", file=file, flush=True)
    print("WORD = 'whole'", file=file)
"""


def test_install_of_requirements(sweep, tmp_path):
    (tmp_path / "path/pip").mkdir(parents=True)
    (tmp_path / "path/pip/__init__.py").touch()
    (tmp_path / "path/pip/__main__.py").write_text(INSTALLER)
    handler = "import dep\ndef handle(data, context): return data and [dep.WORD]"
    files = {"requirements.txt": "dep"}
    model = write_model(tmp_path / "m", handler, files=files, requirementsFile="requirements.txt")
    cache = sweep.folder / "cache"
    env = {"TORCHD_REQUIREMENTS_CACHE": cache, "PYTHONPATH": tmp_path / "path"}
    env["PYTHONDONTWRITEBYTECODE"] = 1
    site = Site(sweep, "serve", "--install-requirements", model, env=env)

    def check():
        with site.running() as server:
            assert server.predict("m", "x").text == "whole"
        assert len([path for path in cache.iterdir() if "-" in path.name]) == 1

    calls = sweep.run(site.acting(), check)
    kinds = [call.kind for call in calls if call.kind in ("write", "syncfs", "name")]
    assert kinds[-2:] == ["syncfs", "name"]


def test_start_spares_what_a_living_server_uses(
    start, serve, store, origin, archives, killer, later, tmp_path
):
    origin.paths["/m.mar"] = origin.held(archives["new"])
    write_mar(store / "open.mar", saying("open"))
    first = start("--models", "open.mar", env=preloading(killer, KILLER_PLAIN=1, **NO_PROXY))
    waiting = later(first.manage, "POST", f"/models?url={origin.url}/m.mar")
    wait_until(lambda: origin.requests, "the download")
    in_use = {*store.iterdir(), *(tmp_path / "tmp").iterdir()}
    assert any(map(is_draft, in_use))
    theirs = [store / ".notes.download", store / f".{uuid.uuid4()}.part"]
    theirs += [tmp_path / "tmp/torchd-model-v1.mar", tmp_path / "tmp/torchd-model-tmp.tar.gz"]
    for path in [*theirs, store / f".torchd-{uuid.uuid4()}.part"]:
        path.write_text("{}")
    theirs.append(tmp_path / "tmp/torchd-model-resnet")
    for path in (theirs[-1], tmp_path / "tmp/torchd-model-tmp.killed"):
        path.mkdir(0o700)

    serve("--model-store", store, write_model(tmp_path / "second", saying("second"))).stop()
    assert {*store.iterdir(), *(tmp_path / "tmp").iterdir()} == {*in_use, *theirs}
    origin.released.set()
    assert waiting.result().status == 200
    assert [first.predict(name, "x").text for name in ("open", "m")] == ["open", "new"]


@pytest.mark.parametrize("kind", [0x6969, 0x47504653, 0x19830326], ids=["NFS", "GPFS", "BeeGFS"])
def test_start_spares_what_another_machine_may_use(serve, store, killer, tmp_path, kind):
    folder, recent, old = (store / f".torchd-{uuid.uuid4()}.part" for _ in range(3))
    folder.mkdir()
    recent.touch()
    old.touch()
    for path in (folder, old):
        os.utime(path, (0, time.time() - 3601))
    model = write_model(tmp_path / "m", saying("m"))
    serve("--model-store", store, model, env=preloading(killer, KILLER_SHARED=kind)).stop()
    assert {*store.iterdir()} == {folder, recent}
