"""The command lines, and where settings come from."""

import os
import signal
import socket
import subprocess
import sys

import pytest
from harness import ROOT, TORCHD, free_ports, python_of, request, run_torchd, wait_until
from harness.puppet import Puppet, is_alive
from harness.server import torchd_env


def test_start_returns_once_serving_and_stop_once_stopped(tmp_path, store, puppet):
    port = free_ports()
    (tmp_path / "config.properties").write_text(f"port={port}\ndefault_workers_per_model=1\n")
    command = [
        "--start",
        "--ncs",
        "--model-store",
        store,
        "--models",
        "p=puppet",
        "--disable-token",
    ]
    with (tmp_path / "log").open("w") as log:
        started = subprocess.run(
            [TORCHD, *command], cwd=tmp_path, env=torchd_env(tmp_path), stdout=log, stderr=log
        )
    try:
        assert started.returncode == 0
        assert "Model server started." in (tmp_path / "log").read_text()
        pid = int((tmp_path / "tmp/.model_server.pid").read_text())
        worker = request(port, "POST", "/predictions/p", json={}).json()["pid"]
        again = run_torchd(tmp_path, *command)
        assert again.returncode == 1
        assert "already running" in again.stdout
    finally:
        stopped = run_torchd(tmp_path, "--stop")
    assert (stopped.returncode, stopped.stdout) == (0, "TorchServe has stopped.\n")
    assert not is_alive(worker)
    wait_until(lambda: not is_alive(pid))
    assert "Sanitizer" not in (tmp_path / "log").read_text()


def test_stop_never_signals_the_process_in_a_stale_pid_file(tmp_path):
    with subprocess.Popen(["sleep", "50"]) as bystander:
        (tmp_path / "tmp").mkdir()
        (tmp_path / "tmp/.model_server.pid").write_text(str(bystander.pid))
        done = run_torchd(tmp_path, "--stop")
        assert bystander.poll() is None
        bystander.kill()
    assert done.returncode == 0
    assert done.stdout == "Removing orphan pid file.\nTorchServe is not currently running.\n"
    assert not (tmp_path / "tmp/.model_server.pid").exists()


def test_running_torchserve_bars_a_start_and_is_stopped(tmp_path, store):
    command = [sys.executable, "-c", "input()", "org.pytorch.serve.ModelServer"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as java:
        (tmp_path / "tmp").mkdir(exist_ok=True)
        pid_file = tmp_path / "tmp/.model_server.pid"
        pid_file.write_text(str(java.pid))
        start = ["--start", "--foreground", "--model-store", store, "--port", free_ports()]
        done = run_torchd(tmp_path, *start, "--ncs")
        assert (done.returncode, "already running" in done.stdout) == (1, True)
        done = run_torchd(tmp_path, "--stop")
        assert (done.returncode, done.stdout) == (0, "TorchServe has stopped.\n")
        assert java.wait(10) == -signal.SIGTERM
    assert not pid_file.exists()


@pytest.mark.parametrize("command", [["serve"], ["--start", "--ncs"]])
def test_port_in_use_is_a_failure_that_names_it(tmp_path, store, command):
    port = free_ports()
    with socket.create_server(("127.0.0.1", port + 1)):
        done = run_torchd(tmp_path, *command, "--model-store", store, "--port", port)
    assert done.returncode == 1
    assert f"127.0.0.1:{port + 1}: Address already in use" in done.stdout


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        ("serve", 2, "name a model to serve"),
        ("serve m.onnx --wokers 2", 2, "did you mean --workers?"),
        ("serve m.onnx --batch-size 0", 2, "--batch-size: expected a whole number from 1"),
        ("m.onnx", 2, "use 'torchd serve m.onnx'"),
        ("--start --stop", 2, "not both"),
        ("--start", 1, "Missing mandatory parameter --model-store"),
        ("--start --model-store none", 1, "--model-store directory not found: none"),
        ("--start --ts-config none", 1, "--ts-config file not found: none"),
        ("serve none.onnx", 1, "Model not found at: none.onnx (No such file or directory)"),
        ("serve --help", 0, "--max-batch-delay MS"),
    ],
)
def test_wrong_use_is_explained(tmp_path, ports, args, status, message):
    done = run_torchd(tmp_path, *args.split(), *ports)
    assert done.returncode == status
    assert message in done.stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("job_queue_size=many", "job_queue_size in config.properties: expected a whole number"),
        ("python=$$NOT_SET_ANYWHERE$$", "NOT_SET_ANYWHERE is not set"),
        ("models={broken", "models: expected"),
        ("blacklist_env_vars=(", "no regular expression"),
        ("inference_address=nowhere:x", "inference_address: expected an address"),
    ],
)
def test_bad_configuration_stops_the_start(tmp_path, store, ports, line, message):
    (tmp_path / "config.properties").write_text(line)
    done = run_torchd(tmp_path, "--start", "--model-store", store, *ports)
    assert done.returncode == 1
    assert message in done.stdout


def test_whatever_has_no_effect_is_named(start, store):
    Puppet(store, config="batchSize: '4'\nmaxBatchDelai: 1\nhandler: {a: 1}")
    server = start(
        *["--models", "puppet", "--plugins-path", "jars"],
        config='vmargs=-Xmx1g\njob_queu_size=5\nmodels={"other": {"1": {"batchSize": 2}}}',
        env={"TS_MAX_REQUEST_SIZE": "1"},
    )
    for part in [
        "--plugins-path is ignored",
        ".properties is ignored: torchd has no JVM",
        "did you mean job_queue_size?",
        "TS_MAX_REQUEST_SIZE is ignored",
        "batchSize in the YAML of puppet is ignored",
        "did you mean maxBatchDelay?",
        "The models setting for other version 1 has no effect",
    ]:
        assert part in server.log
    assert "handler in" not in server.log


def test_precedence_of_per_model_settings(start, store):
    Puppet(store, config="batchSize: 3\nmaxBatchDelay: 3")
    server = start(
        config="Default_Response_Timeout = 11  \r\ndefault_startup_timeout=$$STARTUP$$\n"
        "enable_envvars_config=true\njob_queue_size=1\nmodels={\\\n  'puppet': {'1.0': "
        "{batchSize: 2, maxBatchDelay: 2, responseTimeout: 22, minWorkers: 2}}}",
        env={"STARTUP": "33", "TS_JOB_QUEUE_SIZE": "44"},
    )
    assert server.manage("POST", "/models?url=puppet&batch_size=4").status == 200
    described = server.describe("puppet")
    keys = ["batchSize", "maxBatchDelay", "responseTimeout", "startupTimeout", "minWorkers"]
    assert [described[key] for key in keys] == [4, 3, 22, 33, 2]
    assert described["jobQueueStatus"]["remainingCapacity"] == 44


def test_flag_beats_the_archive(serve, store):
    puppet = Puppet(store, config="batchSize: 3\nminWorkers: 3")
    described = serve(puppet.path, "--workers", 2).describe("puppet")
    assert (described["batchSize"], len(described["workers"])) == (3, 2)


def test_equal_addresses_share_a_listener(launch, tmp_path, puppet):
    port = free_ports()
    address = f"http://127.0.0.1:{port}"
    (tmp_path / "c").write_text(
        f"inference_address={address}\nmanagement_address={address}\nport={port}"
    )
    server = launch(["serve", puppet.path, "--ts-config", "c"], port)
    server.wait_ready()
    for path in ("/ping", "/models/puppet/1.0", "/metrics"):
        assert server.infer("GET", path).status == 200


def test_python_is_the_flag_the_variable_the_neighbour_or_the_one_on_path(serve, tmp_path, puppet):
    for name in ("flag", "variable", "beside", "path"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "python3").symlink_to(python_of("bare").resolve())
    (tmp_path / "beside/torchd").symlink_to(TORCHD)

    def chosen(*args, command, variable):
        env = {"TORCHD_PYTHON": variable, "PATH": tmp_path / "path"}
        server = serve(puppet.path, *args, command=command, env=env)
        return server.predict("puppet", json={}).json()["python"].split("/")[-2]

    linked, variable = tmp_path / "beside/torchd", tmp_path / "variable/python3"
    assert chosen("--python", "flag/python3", command=linked, variable=variable) == "flag"
    assert chosen(command=linked, variable=variable) == "variable"
    assert chosen(command=linked, variable=None) == "beside"
    assert chosen(command=TORCHD, variable=None) == "path"


def test_missing_python_is_named(tmp_path, ports, puppet):
    done = run_torchd(tmp_path, "serve", puppet.path, "--python", "python99", *ports)
    assert done.returncode == 1
    assert "the Python interpreter 'python99' is missing" in done.stdout


def test_workers_share_the_cpus_unless_told_otherwise(start, puppet):
    def environment(config="", **env):
        unset = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"])
        server = start("--models", "puppet", config=config, env={**unset, **env})
        seen = server.predict("puppet", json={"env": ["OMP_NUM_THREADS", "A_SECRET"]}).json()["env"]
        server.stop()
        return seen

    assert 1 <= int(environment()[0]) <= len(os.sched_getaffinity(0))
    assert environment(OMP_NUM_THREADS="7", A_SECRET="s") == ["7", "s"]
    config = "worker_threads=5\nblacklist_env_vars=.*SECRET"
    assert environment(config, OMP_NUM_THREADS="7", A_SECRET="s") == ["5", None]


def test_settings_page_is_the_tables_output(tmp_path):
    assert (ROOT / "docs/settings.md").read_text() == run_torchd(tmp_path, "reference").stdout


def test_serve_takes_workflows_alone_and_hides_their_passwords(tmp_path, ports):
    done = run_torchd(tmp_path, "serve", *ports, "--workflows", "absent.war")
    assert "Workflow not found at: absent.war" in done.stdout
    shown = run_torchd(tmp_path, "config", "--workflows", "http://a:secret@127.0.0.1/f.war").stdout
    assert "http://***@127.0.0.1/f.war" in shown and "secret" not in shown
