"""torchd check."""

import json
import re

import pytest
from harness import ROOT, run_torchd, write_mar, write_model
from harness.modes import ADDER, MEETING
from harness.workflows import write_war
from native.language import write_parrot

SHOW = """
    import os
    def handle(data, context):
        if data:
            print("the handler's own line")
            body = data[0]["body"]
            if body == b"raise":
                raise KeyError("no such\\x1b[2J key")
            shift = float(os.environ.get("SHIFT", 0))
            return [{"type": type(body).__name__, "scores": [0.25, 0.5 + shift]}]
"""


@pytest.fixture
def check(tmp_path):
    for name, body in {"in.json": "[1]", "in.bin": "x", "bad.bin": "raise"}.items():
        (tmp_path / name).write_text(body)

    def run(*args, status=0, **options):
        done = run_torchd(tmp_path, "check", *args, **options)
        assert done.returncode == status, done.stdout
        assert list((tmp_path / "tmp").iterdir()) == []
        assert not {"logs", "key_file.json"} & {path.name for path in tmp_path.iterdir()}
        return done.stdout

    return run


def test_answer_is_printed_with_the_models_log(check, store):
    output = check(write_mar(store / "m.mar", SHOW), "--input", "in.json", "--input=in.bin")
    assert "loads as m 1.0 (python)" in output
    assert '{"type":"list","scores":[0.25,0.5]}' in output
    assert '{"type":"bytearray"' in output
    assert "| the handler's own line" in output


def test_content_type_can_be_given(check, store):
    model = write_mar(store / "m.mar", SHOW)
    assert '"type":"str"' in check(model, "--input", "in.json", "--content-type", "text/plain")


def test_request_that_fails_gives_its_whole_traceback_as_plain_text(check, store):
    output = check(write_mar(store / "m.mar", SHOW), "--input", "bad.bin", status=1)
    assert "FAILED: bad.bin: 500" in output
    assert 'handler.py", line 8, in handle' in output
    assert "\x1b" not in output


def test_model_that_cannot_load_gives_its_whole_traceback(check, store):
    files = {"helper.py": "import not_installed\n"}
    output = check(write_mar(store / "m.mar", "import helper\n", files=files), status=1)
    assert 'helper.py", line 1' in output
    assert "No module named 'not_installed'" in output
    assert "Model not found at: missing.mar" in check("missing.mar", status=1)


def test_without_an_input_a_tensor_model_gets_zeros_and_a_handler_an_empty_request(check, store):
    assert "zeros: 200" in check(next((ROOT / "examples/digits").glob("*.onnx")))
    output = check(write_model(store / "m", "def handle(data, context): return data and 1 / 0"))
    assert "an empty request: 500" in output
    assert "give one with --input" in output


def test_workflow_is_loaded_with_its_nodes_and_gets_the_inputs(check, store):
    write_mar(store / "m.mar", SHOW)
    flow = write_war(store / "flow.war", "models: {m: {url: m.mar}}\ndag: {m: []}")
    output = check(flow, "--input", "flow=in.json", "--input", "bad.bin", status=1)
    assert "in.json: 200" in output
    assert "Error executing m" in output
    (store / "m.mar").unlink()
    assert "Model not found at: m.mar" in check(flow, status=1)


def test_store_and_configuration_are_searched_for_what_differs(check, store, tmp_path):
    write_mar(store / "plain.mar", SHOW)
    write_mar(store / "lone.mar", SHOW, config="minWorkers: 3\nworkerThreads: 2\nbatchsize: 2")
    write_mar(store / "async.mar", MEETING, config="asyncCommunication: true\nresponseTimeout: 9")
    write_mar(store / "llm.mar", None, handler="vllm_handler")
    write_war(store / "flow.war", "models: {m: {url: plain.mar, batch: 2}}\ndag: {m: []}")
    (tmp_path / "old.properties").write_text(
        f"model_store={store}\nload_models=plain.mar\ninference_address=http://0.0.0.0:1\n"
        "vmargs=-Xmx1g\ninitial_worker_port=9000\nbatch_size=2\ndefault_response_timeout=300\n"
    )
    output = check("--ts-config", "old.properties", "--input", "plain=in.json", status=1)
    configuration, *models = re.split(r"\n(?:Model|Workflow) ", output)
    by_name = {section.split("\n")[0]: section for section in models}
    for finding in ("vmargs in", "initial_worker_port in", "batch_size in"):
        assert finding in configuration
    for finding in ("minWorkers in the YAML gives 3", "workerThreads in", "batchsize in", "300 s"):
        assert finding in by_name["lone.mar"]
    assert "asyncCommunication: a call is cancelled" in by_name["async.mar"]
    assert "300 s" not in by_name["async.mar"]
    assert "FAILED" in by_name["llm.mar"]
    assert "vLLM" in by_name["llm.mar"]
    assert "batch under m is ignored" in by_name["flow.war"]
    assert "loads as flow" in by_name["flow.war"]
    assert "differs:" not in by_name["plain.mar"]
    assert [name for name, section in by_name.items() if "in.json: 200" in section] == ["plain.mar"]
    assert "Models: 4. Workflows: 1. Failures: 1." in output
    assert "Models: 1. Workflows: 0. Failures: 0." in check(
        "--model-store", store, "--models", "plain.mar"
    )


def test_start_up_models_are_checked_as_the_configuration_names_them(check, store, tmp_path):
    write_mar(store / "m.mar", SHOW)
    write_mar(store / "rest.mar", SHOW)
    (tmp_path / "old.properties").write_text(f"model_store={store}\nload_models=a=m.mar,gone.mar")
    output = check("--ts-config", "old.properties", "--input", "a=in.json", status=1)
    for finding in ("loads as a 1.0", "in.json: 200", "loads as rest", "not found at: gone.mar"):
        assert finding in output
    assert "Models: 3. Workflows: 0. Failures: 1." in output


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("inference_address=https://127.0.0.1:1\nkeystore=in.bin\nkeystore_pass=x", "in.bin"),
        ("management_address=ftp://127.0.0.1:1", "management_address"),
    ],
)
def test_listener_that_would_stop_the_start_is_a_failure(check, store, tmp_path, lines, cause):
    (tmp_path / "old.properties").write_text(f"model_store={store}\n{lines}")
    output = check("--ts-config", "old.properties", status=1)
    assert re.search(f"FAILED: the server would not start: .*{cause}", output)


def test_snapshot_counts_for_a_store_but_not_for_a_named_model(store, tmp_path):
    write_mar(store / "m.mar", SHOW)
    write_mar(store / "other.mar", SHOW)
    entry = {"defaultVersion": True, "marName": "other.mar", "minWorkers": 1}
    snapshot = json.dumps({"models": {"renamed": {"1.0": entry}}})
    (tmp_path / "logs/config").mkdir(parents=True)
    (tmp_path / "logs/config/20240101000000000-shutdown.cfg").write_text(
        f"model_snapshot={snapshot}\n"
    )

    def loaded(*args):
        output = run_torchd(tmp_path, "check", "--model-store", store, *args).stdout
        assert "Failures: 0. Differences and warnings: 0." in output
        return re.findall(r"loads as (\w+)", output)

    assert loaded() == ["renamed", "m"]
    assert loaded("m.mar") == loaded("--models", "m.mar") == ["m"]


def test_inputs_of_a_stateful_model_are_one_sequence(check, store, tmp_path):
    (tmp_path / "two.json").write_text('{"add": 2}')
    model = write_model(store / "m", ADDER, config="sequenceBatching: true")
    output = check(model, "--input", "two.json", "--input", "two.json")
    assert '{"sum":2,"start":"true"}' in output
    assert '{"sum":4,"start":null}' in output


def test_answers_are_compared_with_another_servers(check, serve, store, tmp_path):
    model = write_model(store / "m", SHOW)
    env = {"SHIFT": "0.001", "TORCHD_INFERENCE_KEY": "a-long-enough-secret"}
    args = [
        model,
        "--input",
        "in.json",
        "--against",
        f"http://127.0.0.1:{serve(model, env=env).port}/",
    ]
    assert "TORCHD_AGAINST_KEY" in check(*args, status=1)
    key = {"TORCHD_AGAINST_KEY": f" {env['TORCHD_INFERENCE_KEY']}\r\n"}
    assert "differs at .scores[1]: 0.5 here, 0.501 there" in check(*args, status=1, env=key)
    assert "answer is the same" in check(*args, "--tolerance", "0.01", env=key)


def test_other_server_that_is_down_is_a_failure(check, store, ports):
    args = ["--input", "in.json", "--against", f"http://127.0.0.1:{ports[1]}"]
    assert "gave no answer" in check(write_model(store / "m", SHOW), *args, status=1)


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        ([], 2, "name a model to check, or a --model-store"),
        (["m", "--input"], 2, "--input needs a value"),
        (["m", "--input", "nowhere"], 1, "cannot read the input nowhere: No such file"),
        (["m", "--against", "http://127.0.0.1:1"], 2, "--against needs an --input"),
        (["m", "--against", "ftp://x"], 2, "--against takes a URL"),
        (["m", "--tolerance", "-1"], 2, "--tolerance takes a number"),
        (["--model-store", "store", "--input", "typo=in.json"], 1, "no model typo has loaded"),
        (["--help"], 0, "--against URL"),
    ],
)
def test_wrong_use_is_explained(check, store, args, status, message):
    assert message in check(*args, status=status)


def test_language_model_is_given_a_prompt(tmp_path):
    done = run_torchd(tmp_path, "check", write_parrot(tmp_path / "m"))
    assert (done.returncode, '"text":"Once upon a time"' in done.stdout) == (0, True), done.stdout
    assert "ignored" not in done.stdout


def test_cause_of_a_failed_start_is_given_once(tmp_path):
    assert run_torchd(tmp_path, "check", "none.py").stdout.count("Model not found at") == 1


def test_checked_model_finds_no_key_in_its_environment_or_its_servers(check, store):
    source = """
        import os
        def handle(data, context):
            return data and [repr([os.environ, open(f"/proc/{os.getppid()}/environ").read()])]
    """
    env = {f"TORCHD_{name}_KEY": "a-long-enough-secret" for name in ("AGAINST", "INFERENCE")}
    output = check(write_model(store / "m", source), env={**env, "OTHER": "is-passed-on"})
    assert output.count("is-passed-on") == 2 and "a-long-enough-secret" not in output


def test_models_flag_beside_a_model_is_reported_as_ignored(check, store):
    output = check(write_model(store / "m", SHOW), "--models", "other.mar")
    assert "warning: --models is ignored" in output and "loads as m" in output


def test_yaml_beside_a_handler_with_no_manifest_is_reported_as_unread(check, store):
    (store / "m").mkdir()
    (store / "m/handler.py").write_text("def handle(data, context): return data and ['x']")
    assert "warning" not in check(store / "m")
    (store / "m/model-config.yaml").write_text("batchSize: 4")
    assert f"warning: model-config.yaml in {store / 'm'} is not read" in check(store / "m")
