"""Keys and other secrets reach no log, file, child or handler."""

import contextlib
import json
import os
import pty
import re
import stat
import subprocess
from pathlib import Path

import psutil
import pytest
from harness import TORCHD, free_ports, request, run_torchd, wait_until, write_mar, write_model
from harness.collector import Collector
from harness.keys import make_identity, openssl
from harness.origin import NO_PROXY, Origin
from harness.rpc import ask, predictor
from harness.server import torchd_env
from harness.tokens import bearer, keys_in
from harness.workflows import write_war

# It tells all that it is given, in every way that a careless handler might.
GOSSIP = """
    import os

    def handle(rows, context):
        if not rows:
            return None
        headers = context.get_all_request_header(0)
        told = repr([headers, os.environ, context.system_properties, context.model_yaml_config])
        print(told)
        if "fail" in str(rows[0]):
            raise ValueError(told)
        return [headers]
"""
KEYED = "trust_loopback=false\n"


def test_keys_are_printed_on_a_terminal_and_reach_no_file(tmp_path, puppet):
    (tmp_path / "p").write_text(KEYED)
    port, (screen, terminal) = free_ports(), pty.openpty()
    command = [TORCHD, "serve", puppet.path, f"--port={port}", "--ts-config=p", "--log-location=l"]
    with subprocess.Popen(
        command, cwd=tmp_path, env=torchd_env(tmp_path), stdout=terminal
    ) as server:
        os.close(terminal)
        try:
            shown = ""
            while "Model server started." not in shown:
                shown += os.read(screen, 4096).decode()
            key = re.search(r"The inference key is (\S+)", shown)[1]
            assert request(port, "GET", "/v2", headers=bearer(key)).status == 200
        finally:
            server.terminate()
    os.close(screen)
    assert server.returncode == 0
    log = (tmp_path / "l/ts_log.log").read_text()
    assert "Model server started." in log and key not in log


def test_off_a_terminal_only_the_path_of_the_keys_is_logged(serve, puppet, tmp_path):
    (tmp_path / "p").write_text(KEYED)
    server = serve(puppet.path, "--ts-config=p", "--log-level=error", ready=False)
    path = re.search(r"The keys are in (\S+)", server.log)[1]
    assert stat.S_IMODE(os.stat(path).st_mode) == 0o600
    old = keys_in(path)
    assert server.manage("GET", "/token?type=inference", headers=bearer(old["API"])).status == 200
    new = keys_in(path)
    statuses = [
        server.infer("GET", "/v2", headers=bearer(k["inference"])).status for k in (old, new)
    ]
    assert statuses == [401, 200]
    worker = server.predict("puppet", json={}, headers=bearer(new["inference"])).json()["pid"]
    assert not any(
        "memfd:torchd-keys" in os.readlink(f) for f in Path(f"/proc/{worker}/fd").iterdir()
    )
    server.stop()
    assert not any(key in server.log for key in [*old.values(), *new.values()])


def test_a_key_that_could_be_guessed_gets_a_warning(start):
    def warned(inference, management):
        env = {"TORCHD_INFERENCE_KEY": inference, "TORCHD_MANAGEMENT_KEY": management}
        server = start(flags=[], env=env)
        server.stop()
        return re.findall(r"(\w+)_key could be guessed", server.log)

    assert warned("0123456789abcdefghi", "abcdefg" * 9) == ["inference", "management"]
    assert warned("0123456789abcdefghij", "abcdefgh" * 9) == []


def test_handlers_get_others_credentials_but_not_our_key(serve_grpc, store):
    key = "the-key-of-this-server"
    model = write_model(store / "m", GOSSIP)
    spec = "models: {}\ndag:\n  handle: []"
    flow = write_war(store / "flow.war", spec, GOSSIP)
    server = serve_grpc(model, flow, env={"TORCHD_INFERENCE_KEY": key})
    for path in ("/predictions/m", "/explanations/m", "/v2/models/m/infer", "/wfpredict/flow"):
        seen = server.infer("POST", path, "x", headers={**bearer(key), "X-Other": "here"})
        assert "here" in seen.text and key not in seen.text, path
    metadata = [("authorization", f"Bearer {key}")]
    assert key not in str(predictor(server).Predictions(ask("m", b"x"), metadata=metadata))

    server = serve_grpc(model, env={"TORCHD_MANAGEMENT_KEY": key})
    assert "Authorization" not in server.predict("m", "x", headers=bearer(key)).json()
    assert server.predict("m", "x", headers=bearer("own")).json()["Authorization"] == "Bearer own"


def test_config_hides_the_secrets_of_an_endpoint_that_a_start_would_refuse(tmp_path):
    shown = run_torchd(tmp_path, "config", "--trace-endpoint=http://a:SECRET@127.0.0.1/?SECRET")
    assert "http://***@127.0.0.1/?***" in shown.stdout


def test_url_in_the_models_setting_is_hidden_and_the_rest_is_restored(launch, store, tmp_path):
    write_mar(store / "m.mar", "def handle(data, context): return data")
    entry = {"marName": "https://a:SECRET@127.0.0.1/m.mar?a=1,SECRET", "batchSize": 7}
    (tmp_path / "c").write_text(f"models={json.dumps({'m': {'1.0': entry}})}")
    shown = run_torchd(tmp_path, "config", "--json", "--model-store", store, "--ts-config", "c")
    assert "https://***@127.0.0.1/m.mar?***" in shown.stdout
    assert "SECRET" not in shown.stdout

    def start(*args):
        port = free_ports()
        flags = "--foreground --disable-token-auth --enable-model-api --model-store store"
        flags += f" --port {port} --grpc-port {port + 3}"
        server = launch([*flags.split(), *args], port, env={"LOG_LOCATION": None})
        server.wait_log("Model server started.")
        return server

    start("--ts-config", "c").stop()
    snapshots = [path.read_text() for path in (tmp_path / "logs/config").iterdir()]
    assert snapshots and "SECRET" not in str(snapshots)
    server = start()
    assert server.manage("POST", "/models?url=m.mar").status == 200
    assert server.describe("m")["batchSize"] == 7


def show_processes(pid):
    """The command lines and environments of a process and its children, as `ps` would."""
    family = [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
    paths = [Path(f"/proc/{each}/{name}") for each in family for name in ("cmdline", "environ")]
    shown = ""
    for path in paths:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # a helper has ended
            shown += str(path.read_bytes())
    assert "TORCHD_PYTHON" in shown
    return shown


@pytest.mark.parametrize("log_format", ["torchserve", "json"])
def test_no_secret_is_told_anywhere(launch, store, tmp_path, later, log_format):
    make_identity(tmp_path)  # also the one test of a keystore with an elliptic-curve key
    openssl(tmp_path, "pkcs12 -export -inkey a.key -in a.crt -out a.p12 -passout pass:SECRET-store")
    (tmp_path / "machine.py").write_text("import os\nopen('seen', 'w').write(repr(os.environ))")
    port, key = free_ports(), "SECRET-for-inference-alone"
    with Origin() as origin, Collector() as collector:
        archive = write_mar(tmp_path / "m.mar", GOSSIP).read_bytes()
        origin.paths["/m.mar"] = origin.held(archive)
        (tmp_path / "p").write_text(
            "enable_envvars_config=true\nkeystore=a.p12\n"
            f"metrics_address=https://127.0.0.1:{port + 2}\n"
            f"inference_address=http://127.0.0.1:{port}\n"
            f"management_address=http://127.0.0.1:{port + 1}\n"
            f"grpc_inference_port={port + 3}\ngrpc_management_port={port + 4}\n"
            f"inference_key=$$OWN_NAME$$\nsystem_metrics_cmd={tmp_path}/machine.py\n"
            "default_workers_per_model=1\n"
        )
        env = {
            **NO_PROXY,
            "OWN_NAME": key,
            "TS_KEYSTORE_PASS": "SECRET-store",
            "TORCHD_TRACE_HEADERS": "x-token=SECRET-collector",
            "OTEL_BSP_SCHEDULE_DELAY": 0,
        }
        args = ["--start", "--foreground", "--model-store", store, "--ts-config=p"]
        args += ["--enable-model-api", "--log-level=debug", f"--log-format={log_format}"]
        args += ["--tracing", "--trace-endpoint", collector.url]
        server = launch(args, port, env=env)
        server.wait_log("Model server started.")
        generated = keys_in(tmp_path / "key_file.json")
        manager = bearer(generated["management"])

        url = origin.url.replace("://", "://me:SECRET-login@") + "/m.mar?sig=SECRET-signature"
        path = f"/models?initial_workers=1&url={url}"
        registration = later(server.manage, "POST", path, headers=manager)
        wait_until(lambda: origin.requests, "the download")
        told = [show_processes(server.process.pid)]
        origin.released.set()
        replies = [
            registration.result(),
            server.manage("GET", "/models/m", headers=manager),
            server.predict("m", "x", headers=bearer(key)),
            server.predict("m", "fail", headers=bearer(key)),
            server.predict("m", "x", headers=manager),
            server.predict(f"m?api_key={key}", "x"),
            server.manage("GET", f"/token?type=management&key={generated['API']}"),
            server.manage("GET", "/token?type=management", headers=bearer(generated["API"])),
        ]
        assert [reply.status for reply in replies] == [200, 200, 200, 503, 400, 400, 400, 200]
        renewed = keys_in(tmp_path / "key_file.json")
        wait_until(lambda: collector.spans and list(tmp_path.rglob("seen")), "spans and a sample")
        assert collector.posts[0][1]["x-token"] == "SECRET-collector"
        told.append(show_processes(server.process.pid))
        server.stop()

    told += [reply.text + str(reply.headers) for reply in replies]
    told += [str(collector.spans), run_torchd(tmp_path, "config", *args, env=env).stdout]
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {".log", ".cfg"} <= {path.suffix for path in files}
    told += [path.read_text(errors="replace") for path in files]
    secrets = "|".join([r"SECRET-\w+", *generated.values(), renewed["management"]])
    assert re.findall(f".{{0,80}}(?:{secrets})", "\n".join(told)) == []


def test_key_that_is_supplied_while_keys_are_off_is_reported_as_ignored(tmp_path):
    env = {"TORCHD_INFERENCE_KEY": "a-long-enough-secret"}
    warning = "inference_key is ignored, and no request needs a key: --disable-token-auth turns"
    assert warning in run_torchd(tmp_path, "config", "--disable-token-auth", env=env).stdout
    assert "is ignored" not in run_torchd(tmp_path, "config", env=env).stdout
