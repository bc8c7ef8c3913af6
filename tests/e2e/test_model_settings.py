"""Settings for one model without repacking it, and `torchd config`."""

import json
import os
import resource

import pytest
from harness import python_of, write_mar, write_model
from harness.commands import run_ours
from harness.puppet import Puppet

HELLO = "def handle(data, context): return data and ['hello']"


def test_registration_takes_any_per_model_setting_by_either_name(start, store):
    Puppet(store, config="jobQueueSize: 2\nminWorkers: 3\nclientTimeoutInMills: 1")
    server = start()
    query = "url=puppet&model_name=a&job_queue_size=9&minWorkers=1&CLIENTTIMEOUTINMILLS=50000"
    body = {"url": "puppet", "model_name": "b", "jobQueueSize": 9, "initial_workers": 1}
    body |= {"client_timeout_ms": 50000, "max_request_size": 1}
    assert server.manage("POST", f"/models?{query}&worker_threads=5").status == 200
    assert server.manage("POST", "/models", json={**body, "workerThreads": 5}).status == 200
    for name in "ab":
        described = server.describe(name)
        assert (described["minWorkers"], described["clientTimeoutInMills"]) == (1, 50000)
        assert described["jobQueueStatus"]["remainingCapacity"] == 9
        assert server.predict(name, json={"env": ["OMP_NUM_THREADS"]}).json()["env"] == ["5"]
    server.wait_log("max_request_size in a registration is ignored")
    refused = server.manage("POST", "/models?url=puppet&deviceType=tpu")
    assert (refused.status, "Parameter deviceType: expected" in refused.text) == (400, True)


def test_client_chooses_only_an_interpreter_that_the_operator_lists(start, puppet, tmp_path):
    for name in ("envs/a", "other"):
        (tmp_path / name / "bin").mkdir(parents=True)
        (tmp_path / name / "bin/python").symlink_to(python_of("bare").resolve())
    entry = {"o": {"1.0": {"python": f"{tmp_path}/other"}}}
    server = start(config=f"allowed_pythons={tmp_path}/envs/*\nmodels={json.dumps(entry)}")
    for python in ("other", "envs/../other", "envs/.."):
        reply = server.manage("POST", f"/models?url=puppet&python={tmp_path}/{python}")
        assert (reply.status, "allowed_pythons" in reply.text) == (403, True)
    assert server.manage("POST", f"/models?url=puppet&python={tmp_path}/envs/a").status == 200
    assert server.manage("POST", "/models?url=puppet&model_name=o").status == 200
    assert server.predict("puppet", json={}).json()["python"] == f"{tmp_path}/envs/a/bin/python"
    assert server.predict("o", json={}).json()["python"] == f"{tmp_path}/other/bin/python"


def test_models_setting_beats_the_yaml_only_where_it_says_so(start, store):
    Puppet(store, config="batchSize: 3\nmaxBatchDelay: 3")
    entries = {"a": {"1.0": {"batchSize": 8}}, "b": {"1.0": {"batchSize": 8, "overrideYaml": True}}}
    server = start("--models", "a=puppet", "b=puppet", config=f"models={json.dumps(entries)}")
    sizes = [(d["batchSize"], d["maxBatchDelay"]) for d in map(server.describe, "ab")]
    assert sizes == [(3, 3), (8, 3)]
    assert "batchSize in the models setting for a is ignored: the model's YAML" in server.log


def test_runtime_type_replaces_the_manifests(start, store):
    manifest = {"runtime": "LSP", "model": {"modelName": "m", "handler": "handler.py"}}
    write_mar(store / "m.mar", HELLO, files={"MAR-INF/MANIFEST.json": json.dumps(manifest)})
    server = start("--models", "m.mar", config="models={m: {'1.0': {runtimeType: python}}}")
    assert server.predict("m", "x").text == "hello"
    assert server.manage("POST", "/models?url=m.mar&model_name=n").status == 400


def test_folder_with_no_manifest_gets_torchserves_name_and_the_default_handler(start, store):
    (store / "my-model.v2").mkdir()
    (store / "my-model.v2/main.py").write_text(HELLO)
    (store / "my-model.v2/handler.py").write_text("")
    server = start("--models", "my-model.v2/", config="default_service_handler=main.py")
    assert server.predict("my_model_v2", "x").text == "hello"


def forbid_large_files():
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))


def configuration(folder, line, **env):
    """It reads an archive's settings, and must not unpack its weights for that."""
    done = run_ours(folder, f"torchd config --json {line}", env, preexec_fn=forbid_large_files)
    return done, json.loads(done.stdout)


def test_config_shows_each_value_with_its_source_and_no_secret(tmp_path, store):
    write_mar(store / "m.mar", "1/0", config="batchSize: 3", files={"weights": bytes(17 << 20)})
    (tmp_path / "logs/config").mkdir(parents=True)
    (tmp_path / (snapshot := "logs/config/20250101000000000-startup.cfg")).write_text(
        'idle_timeout=9\nmodel_snapshot={"modelCount": 0}\n'
    )
    (tmp_path / "config.properties").write_text(
        "job_queue_size=5\nkeystore_pass=SECRET\nenable_envvars_config=true\nvmargs=-Xmx1g\n"
        'models={"m": {"1.0": {"maxBatchDelay": 4}}}'
    )
    line = (
        "--start --model-store store --port 9000 --models m.mar http://u:SECRET@127.0.0.1/?SECRET"
    )
    env = {"TS_MAX_REQUEST_SIZE": "77", "TORCHD_INFERENCE_KEY": "SECRET", "LOG_LOCATION": None}
    done, shown = configuration(tmp_path, line, **env)
    assert done.returncode == 0
    assert "vmargs in config.properties is ignored" in done.stderr
    settings = {**shown["settings"], **shown["models"][0]["settings"]}
    for key, expected in {
        "port": [9000, "flag", "--port"],
        "job_queue_size": [5, "file", "config.properties"],
        "max_request_size": [77, "variable", "TS_MAX_REQUEST_SIZE"],
        "inference_key": ["(hidden)", "variable", "TORCHD_INFERENCE_KEY"],
        "idle_timeout": [9, "snapshot", f"{tmp_path}/{snapshot}"],
        "queue_full_status": [503, "default", "default"],
        "batchSize": [3, "yaml", "the model's YAML"],
        "maxBatchDelay": [4, "models", "the models setting"],
        "jobQueueSize": [5, "file", "config.properties"],
    }.items():
        assert list(settings[key].values()) == expected
    text = run_ours(tmp_path, f"torchd config {line}", env)
    lines = [line.split() for line in text.stdout.splitlines()]
    assert ["port", "9000", "--port"] in lines
    assert ["batchSize", "3", "the", "model's", "YAML"] in lines[lines.index(["Model", "m.mar"]) :]
    assert "SECRET" not in done.stdout + done.stderr + text.stdout
    assert (os.listdir(tmp_path / "tmp"), len(os.listdir(tmp_path / "logs/config"))) == ([], 1)


def test_config_of_serve_has_its_defaults_and_names_a_model_that_would_fail(tmp_path):
    write_model(tmp_path / "my-model", HELLO)
    done, shown = configuration(tmp_path, "serve my-model none.mar --workers 2")
    assert done.returncode == 1
    assert shown["settings"]["queue_full_status"]["value"] == 429
    good, bad = shown["models"]
    assert (good["name"], good["settings"]["minWorkers"]["origin"]) == ("my-model", "--workers")
    assert "Model not found at: none.mar" in bad["error"]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [("--wokers 2", 2, "did you mean --workers?"), ("--ts-config c", 1, "allowed_urls: '('")],
)
def test_config_refuses_what_a_start_would(tmp_path, line, status, message):
    (tmp_path / "c").write_text("allowed_urls=(")
    done = run_ours(tmp_path, f"torchd config {line}")
    assert (done.returncode, done.stdout, message in done.stderr) == (status, "", True)
