"""What survives a restart, and what must not."""

import contextlib
import json
import os
import shutil
import signal

import pytest
from harness import ROOT, python_of, request, run_torchd, wait_until, write_mar, write_model
from harness.origin import NO_PROXY, Origin

from bench import torchserve
from bench.ports import free_ports
from bench.processes import ProcessTree

SAMPLES = ROOT / "tests/fixtures/snapshots"
OPEN = ("--disable-token-auth", "--enable-model-api")
SOURCE = """
def handle(data, context):
    return data and [context.manifest["model"]["modelVersion"]] * len(data)

def other(data, context):
    return data and ["other"] * len(data)
"""


class Site:
    """A working folder with a store and a ./config.properties, to start servers in."""

    def __init__(self, folder, launch):
        self.folder, self.launch = folder, launch
        self.port = free_ports(torchserve.PORT_COUNT)
        self.snapshots = folder / "logs/config"
        for version in "12":
            write_mar(folder / f"store/v{version}.mar", SOURCE, name="m", version=version)
        write_model(folder / "store/dir", SOURCE)
        self.configure()

    def configure(self, **settings):
        settings = {"default_workers_per_model": 1, **settings}
        torchserve.start_args(self.folder, self.port, "store", settings)

    def start(self, *args, flags=OPEN, env=None):
        args = ["--start", "--foreground", "--model-store", "store", *flags, *args]
        env = {"LOG_LOCATION": None, **NO_PROXY, **(env or {})}
        server = self.launch(args, self.port, env=env)
        server.wait_log("Model server started.")
        return server

    def manage(self, method, path, **options):
        reply = request(self.port + 1, method, path, timeout=100, **options)
        assert reply.status < 300, reply.text
        return reply.json()

    def models(self, *fields):
        """By NAME/VERSION, with a star before each default."""
        found = {}
        for name in (model["modelName"] for model in self.manage("GET", "/models")["models"]):
            default = self.manage("GET", f"/models/{name}")[0]["modelVersion"]
            for model in self.manage("GET", f"/models/{name}/all"):
                star = "*" * (model["modelVersion"] == default)
                found[f"{star}{name}/{model['modelVersion']}"] = [model[f] for f in fields]
        return found

    def change_everything(self):
        """After a start with v1.mar."""
        self.manage("POST", "/models?url=v2.mar&batch_size=4&max_batch_delay=5&response_timeout=9")
        self.manage("POST", "/models?url=dir")
        self.manage("PUT", "/models/m/2/set-default")
        self.manage("PUT", "/models/dir?min_worker=0")

    def kinds(self):
        return [path.stem.partition("-")[2] for path in sorted(self.snapshots.glob("*.cfg"))]

    def newest(self):
        return max(self.snapshots.glob("*.cfg"))


FIELDS = ("minWorkers", "batchSize", "maxBatchDelay", "responseTimeout")
CHANGED = {"*dir/1.0": [0, 1, 100, 120], "m/1": [1, 3, 100, 120], "*m/2": [1, 4, 5, 9]}
MODELS = '{"m": {"1": {"batchSize": 3}}}'


@pytest.fixture
def site(tmp_path, launch):
    return Site(tmp_path, launch)


def test_changes_survive_a_restart_with_the_same_command_or_with_none(site):
    site.configure(models=MODELS)
    server = site.start("--models", "v1.mar", "--queue-size", 7)
    wait_until(lambda: site.kinds() == ["startup"], "the first snapshot")
    site.change_everything()
    wait_until(lambda: "snapshot" in site.kinds(), "a snapshot of a change")
    server.stop()
    assert site.kinds()[-1] == "shutdown"
    for args in (["--models", "v1.mar"], [], ["--models", "v1.mar"]):
        server = site.start(*args)
        assert site.models(*FIELDS) == CHANGED
        assert server.predict("m/1", "x").text == "1"
        assert server.describe("m")["jobQueueStatus"]["remainingCapacity"] == 7
        assert "Failed to load" not in server.log
        server.stop()
    site.start("--ncs")
    assert site.models() == {}


def test_registrations_own_settings_survive_a_kill(site):
    server = site.start("--batch-size", 2)
    name = "é $$HOME$$\\\b=:#"
    body = {"url": "v1.mar", "model_name": "m", "handler": "handler:other", "jobQueueSize": 3}
    site.manage("POST", "/models", json={**body, "batchSize": 5})
    site.manage("POST", "/models", json={"url": "dir", "model_name": name})
    wait_until(lambda: site.kinds() and "HOME" in site.newest().read_text(), "the snapshot")
    server.process.send_signal(signal.SIGKILL)
    server.process.wait()
    for args in (["--batch-size", 2], ["--ts-config", site.newest()]):
        server = site.start(*args)
        assert server.predict("m", "x").text == "other"
        described = server.describe("m")
        assert (described["batchSize"], described["jobQueueStatus"]["remainingCapacity"]) == (5, 3)
        assert [m["modelName"] for m in site.manage("GET", "/models")["models"]] == ["m", name]
        server.stop()
    server = site.start("--batch-size", 6)
    assert server.describe("m")["batchSize"] == 6
    assert "batchSize in model_snapshot for m gives way to --batch-size" in server.log


def test_other_models_flag_wins_over_the_snapshot(site):
    site.start("--models", "v1.mar").stop()
    (site.folder / "store/v1.mar").unlink()
    server = site.start("--models", "dir")
    assert site.models() == {"*dir/1.0": []}
    assert "load_models from --models wins over the snapshot" in server.log
    server.wait_ready()


def test_replaced_archive_is_served_as_it_now_names_itself(site):
    site.start("--models", "v1.mar", "alias=v1.mar").stop()
    write_mar(site.folder / "store/v1.mar", SOURCE, name="new", version="3", config="batchSize: 2")
    site.start("--models", "v1.mar", "alias=v1.mar")
    assert site.models("batchSize") == {"*new/3": [2], "*alias/3": [2]}


def test_all_takes_in_what_is_new_in_the_store(site):
    server = site.start("--models", "all")
    site.manage("PUT", "/models/m/2/set-default")
    server.stop()
    write_mar(site.folder / "store/new.mar", SOURCE)
    (site.folder / "store/lost+found").mkdir()  # the store is a volume of its own
    server = site.start("--models", "all")
    assert set(site.models()) == {"*dir/1.0", "m/1", "*m/2", "*new/1.0"}
    assert "Failed to load" not in server.log


def test_edited_properties_file_and_unset_variable_win(site):
    site.configure(job_queue_size=5, batch_size=2, enable_envvars_config="true")
    server = site.start("--models", "dir", env={"TS_MAX_BATCH_DELAY": "7"})
    site.configure(job_queue_size=6, default_workers_per_model=2)
    server.stop()
    server = site.start()
    assert site.models(*FIELDS) == {"*dir/1.0": [2, 1, 100, 120]}
    assert server.describe("dir")["jobQueueStatus"]["remainingCapacity"] == 6
    assert "job_queue_size from config.properties wins over the snapshot's" in server.log


def test_switches_and_secrets_are_never_written(site):
    site.configure(keystore_pass="SECRET", vmargs="-Dp=SECRET", my_password="SECRET")
    site.start(env={"TORCHD_INFERENCE_KEY": "SECRET"}).stop()
    text = site.newest().read_text()
    assert not any(word in text for word in ("SECRET", "token_authorization", "enable_model_api"))
    assert site.start(flags=()).manage("GET", "/models").status == 400


@pytest.mark.parametrize("sample", ["torchserve-0.12.0.cfg", "torchd-1.cfg"])
def test_stored_samples_are_restored(site, sample):
    site.snapshots.mkdir(parents=True)
    shutil.copy(SAMPLES / sample, site.snapshots / "20250101000000000-shutdown.cfg")
    server = site.start(
        flags=OPEN[:1], env={"TORCHD_PYTHON": None, "PATH": python_of("bare").parent}
    )
    assert site.models(*FIELDS) == CHANGED
    assert server.describe("m")["jobQueueStatus"]["remainingCapacity"] == 7
    assert server.predict("m", "x").text == ("other" if "torchd" in sample else "2")
    assert server.manage("DELETE", "/models/dir").status == 405
    server.stop()
    assert site.start(flags=()).manage("GET", "/models").status == 400


def test_stray_and_torn_files_and_a_missing_archive_are_skipped(site):
    site.start("--models", "v1.mar", "dir").stop()
    whole = site.newest().read_bytes()
    for i, length in enumerate([0, 40, len(whole) - 9]):
        (site.snapshots / f"3000010100000000{i}-snapshot.cfg").write_bytes(whole[:length])
    (site.snapshots / "notes.txt").write_text("")
    (site.folder / "store/v1.mar").unlink()
    server = site.start()
    server.wait_ready()
    assert site.models() == {"*dir/1.0": []}
    assert server.log.count("-snapshot.cfg is skipped") == 3
    assert "notes.txt is skipped" in server.log
    assert "Model not found at: v1.mar" in server.log
    server.stop()
    assert site.newest().name.endswith("-shutdown.cfg"), "the newest, whatever the clock says"


def test_model_that_misses_one_start_is_back_at_the_next(site):
    site.configure(models=MODELS)
    server = site.start("--models", "v1.mar")
    site.change_everything()
    server.stop()
    away = (site.folder / "store/v2.mar").rename(site.folder / "v2.mar.away")
    server = site.start("--models", "v1.mar")
    assert set(site.models()) == {"*dir/1.0", "*m/1"}
    server.stop()
    assert site.newest().read_text().count('"defaultVersion":true') == 2, "one for each name"
    away.rename(site.folder / "store/v2.mar")
    site.start("--models", "v1.mar")
    assert site.models(*FIELDS) == CHANGED


def test_what_is_done_while_a_model_is_missing_stands(site):
    server = site.start("--models", "v1.mar")
    site.change_everything()
    site.manage("POST", "/models?url=v2.mar&model_name=unwanted")
    server.stop()
    away = (site.folder / "store/v2.mar").rename(site.folder / "v2.mar.away")
    server = site.start()
    site.manage("PUT", "/models/m/1/set-default")
    assert server.manage("DELETE", "/models/unwanted/7").status == 404
    site.manage("DELETE", "/models/unwanted")
    assert server.manage("DELETE", "/models/unwanted").status == 404
    server.stop()
    away.rename(site.folder / "store/v2.mar")
    site.start()
    assert set(site.models()) == {"*dir/1.0", "*m/1", "m/2"}


def test_hand_written_model_that_fails_bars_readiness_at_every_start(site):
    site.configure(model_snapshot="{models: {k: {'1': {marName: late.mar}}}}")
    for _ in range(2):
        server = site.start()
        reply = server.infer("GET", "/v2/health/ready")
        assert (reply.status, "late.mar" in reply.text) == (503, True)
        server.stop()
    shutil.copy(site.folder / "store/v1.mar", site.folder / "store/late.mar")
    site.start()
    assert set(site.models()) == {"*k/1"}


def test_hand_written_urls_signature_is_not_kept(site):
    with Origin() as origin:
        entry = {"marName": f"{origin.url}/none.mar?sig=SECRET"}
        site.configure(model_snapshot=json.dumps({"models": {"k": {"1": entry}}}))
        site.start().stop()
        server = site.start()
        assert [request.path for request in origin.requests] == ["/none.mar?sig=SECRET"] * 2
    assert "SECRET" not in site.newest().read_text() + server.log


def test_only_our_oldest_snapshots_are_removed(site):
    site.configure(max_snapshots=2)
    site.snapshots.mkdir(parents=True)
    shutil.copy(SAMPLES / "torchserve-0.12.0.cfg", site.snapshots / "20250101000000000-theirs.cfg")
    for _ in range(2):
        site.start("--models", "dir").stop()
    assert site.kinds() == ["theirs", "startup", "shutdown"]
    assert len(os.listdir(site.snapshots)) == 3


def test_folder_that_cannot_be_written_is_named_and_serving_goes_on(site):
    (site.folder / "logs").mkdir()
    site.snapshots.write_text("")
    server = site.start("--models", "dir")
    server.wait_log("No snapshot is written")
    assert "logs/config: Not a directory" in server.log
    assert server.predict("dir", "x").status == 200


def test_download_is_restored_from_the_store_and_its_signature_is_not_kept(site):
    with Origin() as origin:
        origin.paths["/d.mar"] = origin.paths["/e.mar"] = (
            site.folder / "store/v1.mar"
        ).read_bytes()
        server = site.start()
        for name, path in [("d", "d.mar?sig=SECRET"), ("e", "e.mar")]:
            site.manage("POST", "/models", json={"url": f"{origin.url}/{path}", "model_name": name})
        server.stop()
        assert "SECRET" not in site.newest().read_text()
        (site.folder / "store/e.mar").unlink()
        origin.requests.clear()
        site.start()
        assert site.models("modelUrl") == {
            "*d/1": [f"{origin.url}/d.mar?***"],
            "*e/1": [f"{origin.url}/e.mar"],
        }
        assert [request.path for request in origin.requests] == ["/e.mar"]
    site.manage("DELETE", "/models/d")
    wait_until(lambda: not (site.folder / "store/d.mar").exists(), "the download to go")


def test_versions_that_came_from_one_url_are_all_restored(site):
    with Origin() as origin:
        server = site.start()
        register = f"/models?url={origin.url}/latest..mar"
        for version in "12":
            origin.paths["/latest..mar"] = (site.folder / f"store/v{version}.mar").read_bytes()
            site.manage("POST", register)
        origin.paths["/latest..mar"] = b"broken"
        assert server.manage("POST", register).status == 400
        server.stop()
    server = site.start()
    assert [server.predict(model, "x").text for model in ("m", "m/1", "m/2")] == ["1", "1", "2"]
    for version in "21":
        site.manage("DELETE", f"/models/m/{version}")
    left = {"dir", "v1.mar", "v2.mar"}
    wait_until(lambda: set(os.listdir(site.folder / "store")) == left, "the downloads to go")


def test_start_up_url_that_has_expired_is_restored_from_the_store(site):
    with Origin() as origin:
        origin.paths["/d.mar"] = (site.folder / "store/v1.mar").read_bytes()
        args = ("--models", f"{origin.url}/d.mar?sig=SECRET")
        site.start(*args).stop()
        origin.paths["/d.mar"] = lambda request: request.reply(403)
        for _ in range(2):
            server = site.start(*args)
            assert server.predict("m", "x").text == "1"
            assert "The server answered 403" in server.log
            server.stop()


def test_stop_during_a_restore_loses_no_model(site):
    with Origin() as origin:
        origin.paths["/d.mar"] = content = (site.folder / "store/v1.mar").read_bytes()
        site.start("--models", f"{origin.url}/d.mar").stop()
        (site.folder / "store/d.mar").unlink()
        origin.paths["/d.mar"] = origin.held(content)
        server = site.launch(["--start", "--foreground"], site.port, env=NO_PROXY)
        wait_until(lambda: len(origin.requests) == 2, "the second download")
        server.stop()
        origin.released.set()
        site.start()
        assert site.models() == {"*m/1": []}


def test_hand_written_model_snapshot(site):
    entry = {"marName": "v2.mar", "minWorkers": 2, "maxWorkers": 5, "batchSize": 4}
    models = {"k": {"1": {"marName": "v1.mar"}, "2": {**entry, "defaultVersion": True}}}
    listed = json.dumps({"name": "startup.cfg", "modelCount": 1, "models": models})
    site.configure(model_snapshot=listed, load_models="dir")
    server = site.start("--ncs", "--ts-config", "config.properties")
    assert site.models("minWorkers", "maxWorkers", "batchSize", "loadedAtStartup") == {
        "k/1": [1, 1, 1, False],
        "*k/2": [2, 5, 4, False],
    }
    assert "model_snapshot from config.properties wins over load_models" in server.log
    server.stop()
    assert not site.snapshots.exists()
    site.start("--ncs", "--models", "dir")
    assert site.models() == {"*dir/1.0": []}


def test_hand_written_model_snapshot_yields_to_later_changes_until_it_is_edited(site):
    site.configure(model_snapshot="{models: {k: {'1': {marName: v1.mar}}}}")
    server = site.start()
    site.manage("POST", "/models?url=dir")
    server.stop()
    server = site.start()
    assert set(site.models()) == {"*k/1", "*dir/1.0"}
    server.stop()
    site.configure(model_snapshot="{models: {k: {'2': {marName: v2.mar}}}}")
    site.start()
    assert set(site.models()) == {"*k/2"}


@pytest.mark.parametrize(
    "listed", ["{broken", '{"models": {"a": {"1": {"marName": "dir"}, "2": {}}}}']
)
def test_broken_hand_written_model_snapshot_stops_the_start(site, listed):
    site.configure(model_snapshot=listed)
    done = run_torchd(site.folder, "--start", "--foreground", "--model-store", "store")
    assert (done.returncode, "model_snapshot: " in done.stdout) == (1, True)
    assert not site.snapshots.exists()


def test_serve_keeps_no_snapshots(serve, site):
    serve("store/dir").stop()
    assert not (site.folder / "logs").exists()


@contextlib.contextmanager
def original(site, *args):
    args = ["--start", "--foreground", "--model-store", "store", *OPEN, *args]
    with ProcessTree(torchserve.quiet_command(site.folder, args, {}), site.folder) as tree:

        def answers():
            assert not tree.has_exited(), tree.log_tail()
            with contextlib.suppress(ConnectionError):
                return request(site.port, "POST", "/predictions/m/1", "x", timeout=100).text == "1"

        wait_until(answers, "TorchServe", timeout=200)
        yield


@pytest.mark.full
@pytest.mark.timeout(600)
def test_torchserves_snapshot_is_restored(site):
    site.configure(models=MODELS)
    with original(site, "--models", "v1.mar"):
        site.change_everything()
        assert site.models(*FIELDS) == CHANGED
    (site.folder / "config.properties").unlink()
    server = site.start()
    assert site.models(*FIELDS) == CHANGED
    assert server.predict("m", "x").text == "2"


@pytest.mark.full
@pytest.mark.timeout(600)
def test_torchserve_restores_our_snapshot(site):
    site.configure(models=MODELS)
    server = site.start("--models", "v1.mar")
    site.change_everything()
    with Origin() as origin:
        origin.paths["/v1.mar"] = (site.folder / "store/v2.mar").read_bytes()
        site.manage("POST", f"/models?url={origin.url}/v1.mar&model_name=d&jobQueueSize=3")
    server.stop()
    (site.folder / "config.properties").unlink()
    with original(site):
        assert site.models(*FIELDS) == {**CHANGED, "*d/2": [1, 1, 100, 120]}
        assert request(site.port, "POST", "/predictions/d", "x", timeout=100).text == "2"
