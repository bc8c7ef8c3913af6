"""Workflows: registering them, running them, and loading them at start-up."""

import json
import re
import signal
import socket

import psutil
import pytest
from harness import ROOT, free_ports, run_torchd, together, wait_until, write_mar, write_model
from harness.collector import Caller, Collector
from harness.commands import run_original
from harness.origin import NO_PROXY
from harness.puppet import Puppet, metric, wait_queued
from harness.rpc import ask, predictor
from harness.tokens import bearer, read_keys
from harness.workflows import write_war
from native.models import SUM_AND_DIFFERENCE, write_onnx

ECHO = "def handle(data, context): return data and [row['body'] for row in data]"

# A request is a JSON object that holds, under a node's name, what that node is to do.
ACTOR = """
import json, os, time
from ts.handler_utils.utils import send_intermediate_predict_response
from ts.utils.util import InvalidRequest, PredictionException

def act(data, context):
    if data is None:
        return None
    node = context.model_name.partition("__")[2]
    body = next(iter(data[0].values()))
    request = body if isinstance(body, dict) else json.loads(body)
    with open(FOLDER + "/journal", "a") as journal:
        journal.write(node + "\\n")
    attempt = open(FOLDER + "/journal").read().split().count(node)
    scope = dict(globals(), context=context, attempt=attempt, row=data[0], answer=request)
    exec(request.get(node, ""), scope)
    return [scope["answer"]]

def hold(name):
    while not os.path.exists(FOLDER + "/" + name):
        time.sleep(0.002)

a = b = c = d = act
"""


class Stage:
    """A store with workflows whose nodes a to d are actors."""

    def __init__(self, store):
        self.store = store
        (store / "journal").touch()

    def write(self, dag, settings="", name="flow"):
        spec = f"models: {{{settings}}}\ndag: {{{dag}}}"
        return write_war(self.store / f"{name}.war", spec, f"FOLDER = {str(self.store)!r}{ACTOR}")

    def take_journal(self):
        journal = self.journal
        (self.store / "journal").write_text("")
        return journal

    @property
    def journal(self):
        return (self.store / "journal").read_text().split()

    def wait_for(self, *nodes):
        wait_until(lambda: set(nodes) <= set(self.journal), f"{nodes} to start")

    def release(self):
        (self.store / "go").touch()


HOLD = "hold('go')"


@pytest.fixture
def stage(store):
    return Stage(store)


def run(server, name="flow", **orders):
    return server.infer("POST", f"/wfpredict/{name}", json=orders)


def register(server, url, query="", status=200):
    reply = server.manage("POST", f"/workflows?url={url}{query}")
    assert reply.status == status, reply.text
    return reply.json()


def names(server, kind):
    return [item[f"{kind}Name"] for item in server.manage("GET", f"/{kind}s").json()[f"{kind}s"]]


def assert_nothing_is_left(server):
    assert names(server, "workflow") == []
    wait_until(lambda: not psutil.Process(server.process.pid).children(), "the workers to go")
    # The folder for downloads stays, empty, until the server stops.
    wait_until(lambda: not list((server.folder / "tmp").glob("*/*")), "the files to go")
    assert "torchd_workflow" not in server.metrics()


def assert_nothing_is_held(server):
    wait_until(lambda: metric(server, "torchd_buffered_bytes") == 0, "the budget to be free")


def outcomes(server, outcome):
    return metric(server, "torchd_workflow_requests_total", workflow="flow", outcome=outcome)


def one_model(url):
    return f"models: {{m: {{url: '{url}'}}}}\ndag: {{m: []}}"


def test_example_runs_when_the_original_archiver_packs_it(serve, tmp_path):
    readme = (ROOT / "examples/workflow/README.md").read_text().replace("\\\n", "")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    line = re.search("^torch-workflow-archiver .*", readme, re.M)[0]
    assert run_original(tmp_path, line).returncode == 0
    server = serve("drawing.war")
    server.wait_log(f"(4 nodes): http://127.0.0.1:{server.port}/wfpredict/drawing")
    reply = server.infer(
        "POST",
        "/wfpredict/drawing",
        (ROOT / "examples/workflow/seven.txt").read_bytes(),
        headers={"Content-Type": "application/x-www-form-urlencoded"},
    )
    assert f"```json\n{reply.text}\n```" in readme
    assert reply.headers["Content-Type"] == "application/json"
    assert names(server, "model") == ["drawing__digits"]


def test_branches_run_together_and_a_join_gets_each_by_name(serve, stage, later):
    server = serve(stage.write("a: [b, c], b: [d], c: [d]"))
    orders = dict.fromkeys("bc", f"{HOLD}; answer['by'] = context.get_request_header(0, 'X-Who')")
    orders["d"] = "answer = {k: [type(v).__name__, json.loads(v)['by']] for k, v in row.items()}"
    call = later(server.infer, "POST", "/wfpredict/flow", json=orders, headers={"X-Who": "me"})
    stage.wait_for("b", "c")
    assert "d" not in stage.journal
    assert metric(server, "torchd_buffered_bytes") > 1.5 * len(json.dumps(orders))
    stage.release()
    assert call.result().json() == {"b": ["bytearray", "me"], "c": ["bytearray", "me"]}
    assert_nothing_is_held(server)
    assert outcomes(server, "answered") == 1
    assert metric(server, "torchd_workflow_duration_seconds_count", workflow="flow") == 1


def test_every_nodes_spans_are_in_the_callers_trace(serve, stage):
    with Collector() as collector:
        env = {**NO_PROXY, "OTEL_BSP_SCHEDULE_DELAY": 0}
        flags = ["--tracing", "--trace-endpoint", collector.url]
        server = serve(stage.write("a: [b, c]"), *flags, env=env)
        caller = Caller()
        assert server.infer("POST", "/wfpredict/flow", "{}", headers=caller.headers).status == 200
        spans = collector.trace(caller.trace_id)
        server.stop()
    assert [span.name for span in spans].count("inference") == 3


def test_native_node_starts_a_workflow_or_takes_its_parents_as_inputs(start, store):
    write_onnx(store / "pair.onnx", SUM_AND_DIFFERENCE)
    functions = """
        import json
        def a(data, context): return data and [list(json.loads(data[0]["body"]).values())[0]]
        def b(data, context): return data and [[[1, 1]]]
    """
    spec = "models: {x: {url: pair.onnx}, y: {url: pair.onnx}}\ndag: {x: [a, b], a: [y], b: [y]}"
    write_war(store / "flow.war", spec, functions)
    server = start("--workflows", "all")
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    reply = server.infer("POST", "/wfpredict/flow", '{"a": [[1, 2]], "b": [[3, 4]]}', headers=form)
    assert list(reply.json().values()) == [[[5, 7]], [[3, 5]]]


def test_several_ends_answer_as_one_object_and_one_end_as_itself(serve, stage):
    server = serve(stage.write("a: [b, c]"), stage.write("a: []", name="lone"))
    reply = run(server, b="answer = [0.1]", c="answer = {'k': 2**70}")
    assert reply.json() == {"b": [0.1], "c": {"k": 2**70}}
    assert run(server, b="answer = [1] * 99999", c="answer = 2").json() == {
        "b": [1] * 99999,
        "c": 2,
    }
    for text in ("'words'", "'1, \"x\": 2'", "'[' * 99999"):
        reply = run(server, c=f"answer = {text}")
        assert reply.status == 500
        assert reply.json()["message"].startswith("Error executing c: a workflow with several ends")
    assert metric(server, "torchd_workflow_node_failures_total", node="c") == 3
    picture = "context.set_response_content_type(0, 'image/png'); answer = b'PNG'"
    assert run(server, "lone", a=picture).headers["Content-Type"] == "image/png"
    chunk = "send_intermediate_predict_response(['x'], context.request_ids, '', 200, context)"
    reply = run(server, "lone", a=f"{chunk}; {chunk}; answer = 'y'")
    assert (reply.text, reply.headers["Content-Type"]) == ("xxy", None)


def test_large_answers_are_joined_on_few_threads(serve, stage, later):
    server = serve(stage.write("a: [b, c]", "timeout-ms: 50000"))
    process = psutil.Process(server.process.pid)
    before = most = process.num_threads()
    calls = [later(run, server, b="answer = b'[' + b'1,' * 200000 + b'1]'") for _ in range(24)]
    while not all(call.done() for call in calls):
        most = max(most, process.num_threads())
    assert {(call.result().status, call.result().text.count("1,")) for call in calls} == {
        (200, 200001)
    }
    assert most <= before + 4 + 2  # others come and go, such as the sampler's
    assert_nothing_is_held(server)


def test_node_is_tried_again_unless_the_input_is_at_fault(serve, stage):
    server = serve(stage.write("a: [b], b: [c]", "retry-attempts: 2"))
    chunk = "send_intermediate_predict_response(['x'], context.request_ids, '', 200, context)"
    for failure in ("1 / 0", "os._exit(1)", f"{chunk}, 1 / 0"):
        assert run(server, b=f"if attempt < 2: {failure}").status == 200
        assert stage.take_journal() == list("abbc")
    for failure, status, cause, journal in [
        ("raise KeyError('k')", 500, "after 3 attempts: Prediction failed: KeyError", "abbb"),
        ("answer = InvalidRequest('too dark')", 400, "too dark", "ab"),
        ("raise PredictionException('no', 422)", 422, "no", "ab"),
    ]:
        reply = run(server, b=failure)
        assert reply.status == status
        assert reply.json()["message"].startswith(f"Error executing b: {cause}")
        assert "traceback" not in reply.json()
        assert stage.take_journal() == list(journal)
    assert metric(server, "torchd_workflow_node_retries_total", node="b") == 5
    assert metric(server, "torchd_workflow_node_failures_total", node="b") == 3
    assert [outcomes(server, name) for name in ("answered", "failed", "invalid")] == [3, 2, 1]


def test_node_that_is_too_slow_times_out_by_name(serve, stage):
    server = serve(stage.write("a: []", "timeout-ms: 50"))
    reply = run(server, a=HOLD)
    stage.release()
    assert reply.status == 504
    assert reply.json()["message"].startswith(
        "Error executing a: after 2 attempts: It had not answered after 50 ms"
    )
    assert outcomes(server, "expired") == 1


def test_200_requests_together_are_all_answered_while_a_node_fails_now_and_then(start, store):
    flaky = """
        def handle(data, context):
            if data and data[0]["body"].endswith(b"7"):
                raise ValueError("a seven")
            return data and [data[0]["body"]]
    """
    write_mar(store / "echo.mar", ECHO)
    write_mar(store / "flaky.mar", flaky)
    spec = "models: {one: {url: echo.mar, batch-size: 8}, two: {url: flaky.mar}}\ndag: {one: [two]}"
    write_war(store / "flow.war", spec)
    server = start(config="job_queue_size=200")
    register(server, "flow.war")
    threads = psutil.Process(server.process.pid).num_threads()
    replies = together(lambda n: server.infer("POST", "/wfpredict/flow", str(n)), range(200))
    assert psutil.Process(server.process.pid).num_threads() <= threads + 1
    for n, reply in enumerate(replies):
        if n % 10 == 7:
            assert reply.status == 500
            assert re.fullmatch("Error executing two: .*a seven", reply.json()["message"])
        else:
            assert (reply.status, reply.text) == (200, str(n))
    assert (outcomes(server, "answered"), outcomes(server, "failed")) == (180, 20)


def test_leaving_client_or_failing_branch_cancels_the_other_nodes(serve, stage, later):
    server = serve("--queue-size", 1, stage.write("a: [b, c]", "retry-attempts: 0"))
    held = [later(server.predict, "flow__b", json={"b": HOLD})]
    stage.wait_for("b")
    assert "Error executing c" in run(server, c="1 / 0").text
    wait_queued(server, 0, "flow__b")

    stage.take_journal()
    held.append(later(server.predict, "flow__c", json={"c": HOLD}))
    stage.wait_for("c")
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        client.sendall(b"POST /wfpredict/flow HTTP/1.1\r\nHost: localhost\r\n")
        client.sendall(b"Content-Length: 2\r\n\r\n{}")
        for node in "bc":
            wait_queued(server, 1, f"flow__{node}")
        full = run(server)
        assert (full.status, "Error executing b: The queue" in full.text) == (429, True)
    for node in "bc":
        wait_queued(server, 0, f"flow__{node}")
    stage.release()
    assert [call.result().status for call in held] == [200, 200]
    assert stage.journal == ["c", "a", "a"]
    assert (outcomes(server, "cancelled"), outcomes(server, "queue_full")) == (1, 1)
    assert_nothing_is_held(server)


def test_outputs_count_against_the_budget_until_their_last_reader_is_done(start, stage):
    stage.write("a: [b], b: [c], c: [d]")
    server = start("--workflows", "flow.war", config="max_buffered_size=250000")
    assert run(server, a="answer['pad'] = 'x' * 100000").status == 200
    stage.take_journal()
    reply = run(server, a="answer['pad'] = 'x' * 150000")
    assert re.match("Error executing b: .*max_buffered_size", reply.json()["message"])
    assert stage.journal == ["a", "b"]
    assert_nothing_is_held(server)


@pytest.mark.parametrize("patience", [120, 0])
@pytest.mark.parametrize("how", ["unregister", "stop"])
def test_accepted_request_finishes_its_later_nodes_or_is_told_why_not(
    start, stage, later, how, patience
):
    stage.write("a: [b], b: [c]")
    server = start(config=f"unregister_model_timeout={patience}\nshutdown_timeout={patience}")
    register(server, "flow.war")
    call = later(run, server, a=HOLD)
    stage.wait_for("a")
    if how == "stop":
        server.process.send_signal(signal.SIGTERM)
        server.wait_log("Stopping")
    else:
        leaving = later(server.manage, "DELETE", "/workflows/flow")
        wait_until(lambda: not names(server, "workflow"), "the workflow to go")
        assert run(server).status == 404
    if patience:
        if how == "unregister":
            assert "try again" in register(server, "flow.war", status=409)["message"]
        stage.release()
        assert call.result().status == 200
        assert stage.journal == ["a", "b", "c"]
    else:
        assert call.result().status == 503
        assert re.search("gave up this request at a.*_timeout has passed", call.result().text)
    if how == "stop":
        assert server.process.wait(20) == 0
        assert not list((server.folder / "tmp").glob("*/"))
    else:
        assert leaving.result().json() == {"status": 'Workflow "flow" unregistered'}
        assert_nothing_is_left(server)


def test_model_that_takes_a_leaving_nodes_name_is_an_ordinary_one(start, stage, store, later):
    stage.write("a: []")
    write_mar(store / "echo.mar", ECHO)
    server = start(config="shutdown_timeout=5")
    register(server, "flow.war")
    call = later(server.predict, "flow__a", json={"a": HOLD})
    stage.wait_for("a")
    later(server.manage, "DELETE", "/workflows/flow")
    wait_until(lambda: server.manage("GET", "/models/flow__a").status == 404, "the node to go")
    assert server.manage("POST", "/models?url=echo.mar&model_name=flow__a").status == 200
    assert names(server, "model") == ["flow__a"]
    server.process.send_signal(signal.SIGTERM)
    server.wait_log("Stopping")
    stage.release()
    assert (call.result().status, server.process.wait(20)) == (200, 0)


def test_routes_list_and_describe_and_a_json_body_has_the_querys_defaults(start, store, tmp_path):
    (tmp_path / "flows").mkdir()
    write_mar(store / "echo.mar", ECHO, config="batchSize: 4\nmaxBatchDelay: 9")
    spec = """
        models:
          max-workers: 2
          m: {url: echo.mar, max-batch-delay: 1, gpus: 1}
        dag:
          m: [post]
    """
    write_war(tmp_path / "flows/flow.war", spec, ECHO.replace("handle", "post"))
    server = start("--workflow-store", "flows")
    body = {"url": "flow.war", "workflow_name": "zed", "response_timeout": 7, "batch_size": 2}
    assert server.manage("POST", "/workflows", json=body).status == 200
    server.wait_log("gpus under m is ignored")
    server.wait_log("batch_size in a workflow's registration is ignored")
    register(server, "flow.war")
    assert "already registered" in register(server, "flow.war", status=409)["message"]
    assert names(server, "workflow") == ["flow", "zed"]
    assert server.manage("GET", "/workflows?limit=1&next_page_token=1").json() == {
        "nextPageToken": "2",
        "workflows": [{"workflowName": "zed", "workflowUrl": "flow.war"}],
    }
    assert names(server, "model") == ["flow__m", "zed__m"]
    fields = ("minWorkers", "batchSize", "maxBatchDelay", "responseTimeout", "startupTimeout")
    assert [server.describe("zed__m")[field] for field in fields] == [2, 4, 1, 7, 120]
    assert [server.describe("flow__post")[field] for field in fields] == [1, 1, 0, 120, 120]
    [described] = server.manage("GET", "/workflows/zed").json()
    assert (described["workflowDag"], described["maxWorkers"]) == ("{m=[post]}", 2)
    assert [(n["modelName"], n["function"], n["next"], n["state"]) for n in described["nodes"]] == [
        ("zed__m", False, ["post"], "READY"),
        ("zed__post", True, [], "READY"),
    ]
    reply = server.infer("PUT", "/wfpredict/zed", "text")
    assert (reply.text, reply.headers["Content-Type"]) == ("text", "application/json")


def test_registration_needs_the_model_api_and_every_route_its_key(start, stage):
    stage.write("a: []")
    server = start("--workflows", "flow.war", flags=[])
    key = bearer(read_keys(server)["management"])
    assert (run(server).status, server.manage("GET", "/workflows").status) == (400, 400)
    assert server.manage("GET", "/workflows/flow", headers=key).status == 200
    for method, path in [("POST", "/workflows?url=flow.war"), ("DELETE", "/workflows/flow")]:
        reply = server.manage(method, path, headers=key)
        assert (reply.status, "--enable-model-api" in reply.text) == (405, True)


def test_failed_registration_gives_the_cause_and_leaves_nothing(start, store, tmp_path, origin):
    write_mar(store / "echo.mar", ECHO)
    write_mar(store / "broken.mar", "import not_installed")
    outside = write_mar(tmp_path / "outside.mar", ECHO)
    write_war(tmp_path / "outside.war", one_model("echo.mar"))
    origin.paths["/slow.mar"] = origin.held(outside.read_bytes())
    others = f"ok: {{url: echo.mar}}, slow: {{url: '{origin.url}/slow.mar'}}"

    def beside(url):
        return f"models: {{{others}, m: {{url: '{url}'}}}}\ndag: {{ok: [slow, m]}}"

    config = f"allowed_urls={origin.url}/slow.*\nmax_unpacked_size=100000"
    server = start(config=config, env=NO_PROXY)
    for spec, files, status, kind, cause in [
        (beside("broken.mar"), {}, 500, "Workflow", "flow__m failed to register.*not_installed"),
        (beside("absent.mar"), {}, 500, "Workflow", "Model not found at: absent.mar"),
        (one_model(outside), {}, 500, "Workflow", "Model not found at"),
        (one_model("../outside.mar"), {}, 500, "Workflow", "Relative path"),
        (one_model(outside.as_uri()), {}, 500, "Workflow", "does not match any allowed URL"),
        ("dag: {typo: []}", {}, 500, "Workflow", "neither a function 'typo'"),
        ("dag: {a: [b], b: [c], c: [b]}", {}, 400, "InvalidDAG", "cycle holds up b, c"),
        ("dag: [", {}, 500, "InvalidWorkflow", "Failed to parse yaml. At line 2"),
        ("", {"spec.yaml": None}, 500, "InvalidWorkflow", "spec.yaml, which is missing"),
        ("", {"WAR-INF/MANIFEST.json": None}, 500, "InvalidWorkflow", "no WAR-INF"),
        ("", {"big": "x" * 100001}, 500, "InvalidWorkflow", "max_unpacked_size"),
    ]:
        write_war(store / "flow.war", spec, files=files)
        error = register(server, "flow.war", status=status)
        assert error["type"] == f"{kind}Exception"
        assert re.search(cause, error["message"]), error
        assert ("traceback" in error) == cause.endswith("not_installed")
        assert names(server, "model") == []
    for url, cause in [
        (tmp_path / "outside.war", "not found in workflow store"),
        ("../outside.war", "Relative path"),
        (f"{origin.url}/flow.war", "does not match any allowed URL"),
    ]:
        assert cause in register(server, url, status=404)["message"]
    assert "Failed to download" in register(server, f"{origin.url}/slow.war", status=400)["message"]
    assert "'a/b'" in register(server, "flow.war", "&workflow_name=a/b", status=400)["message"]
    assert_nothing_is_left(server)
    server.wait_ready()

    write_war(store / "flow.war", "models: {m: {url: echo.mar}}\ndag: {pre: [m]}")
    assert "is a workflow, not a model" in server.manage("POST", "/models?url=flow.war").text
    assert server.manage("POST", "/models?url=echo.mar&model_name=flow__m").status == 200
    assert "flow__m, which is taken" in register(server, "flow.war", status=409)["message"]
    assert names(server, "model") == ["flow__m"]


def test_workflow_and_its_models_come_from_urls_and_leave_no_download(start, store, origin):
    origin.paths["/m.mar"] = write_mar(store.parent / "m.mar", ECHO).read_bytes()
    war = write_war(store.parent / "flow.war", one_model(f"{origin.url}/m.mar"))
    origin.paths["/flow.war"] = war.read_bytes()
    server = start(env=NO_PROXY)
    register(server, f"{origin.url}/flow.war?token=secret")
    assert server.infer("POST", "/wfpredict/flow", "x").text == "x"
    assert "secret" not in server.manage("GET", "/workflows/flow").text
    assert server.manage("DELETE", "/workflows/flow").status == 200
    assert_nothing_is_left(server)
    wait_until(lambda: not list(store.iterdir()), "the download to go")


def test_signed_url_names_what_fails_as_its_file_does(start, origin):
    flags = ["--workflows", f"{origin.url}/flow.war?k=v", "--models", f"{origin.url}/m.mar?k=v"]
    server = start(*flags, env=NO_PROXY)
    for path in ("/workflows/flow", "/models/m"):
        assert server.manage("DELETE", path).status == 200
    server.wait_ready()


def test_grpc_call_waits_for_a_start_up_workflow_to_open(launch, store, origin, later):
    war = write_war(store / "flow.war", "dag: {post: []}", ECHO.replace("handle", "post"))
    origin.paths["/flow.war"] = origin.held(war.read_bytes())
    port = free_ports()
    args = ["serve", "--port", port, "--grpc-port", port + 3, f"{origin.url}/flow.war"]
    server = launch(args, port, env=NO_PROXY)
    wait_until(lambda: origin.requests, "the download to begin")
    call = later(predictor(server).Predictions, ask("flow", b"early"))
    wait_until(lambda: metric(server, "torchd_buffered_bytes"), "the call to arrive")
    origin.released.set()
    assert call.result().prediction == b"early"
    for path in ("/invocations?model_name=flow", "/models/flow/invoke", "/flow/predict"):
        assert server.infer("POST", path, "x").text == "x"
    reply = server.predict("flow", "x")
    assert (reply.status, "/wfpredict/flow" in reply.text) == (404, True)


def test_stop_gives_up_a_start_up_download(launch, origin, ports):
    origin.paths["/flow.war"] = origin.held(b"x" * 100)
    server = launch(["serve", *ports, f"{origin.url}/flow.war"], ports[1], env=NO_PROXY)
    wait_until(lambda: origin.requests, "the download to begin")
    assert server.infer("GET", "/v2/health/ready").status == 503
    server.stop()
    assert server.process.returncode == 0
    assert not list((server.folder / "tmp").glob("*/"))


def test_spec_and_manifest_are_read_as_people_save_them(serve, store):
    write_mar(store / "echo.mar", ECHO)
    spec = "# Größe\r\nModels:\r\n  Batch_Size : '2'\r\n  m:\r\n    URL: echo.mar \r\nDAG:\r\n  m:"
    manifest = '\ufeff{"workflow": {"specFile": "specs/SPEC.yaml"}}'
    files = {"WAR-INF/MANIFEST.json": None, "war-inf/manifest.json": manifest}
    encodings = ("utf-8-sig", "utf-16", "cp1252")
    server = serve(*(write_war(store / f"{e}.WAR", spec.encode(e), files=files) for e in encodings))
    for name in encodings:
        assert server.infer("POST", f"/wfpredict/{name}", "x").text == "x"
        assert server.describe(f"{name}__m")["batchSize"] == 2


def test_requests_wait_for_a_loading_workflow_which_bars_readiness(serve, store, later):
    puppet = Puppet(store)
    puppet.set("hold-load")
    spec = "models: {timeout-ms: 5000, m: {url: puppet}}\ndag: {m: []}"
    flow = write_war(store / "flow.war", spec)
    server = serve("--queue-size", 1, f"renamed={flow}", ready=False)
    assert "renamed__m" in server.infer("GET", "/v2/health/ready").text
    calls = [later(run, server, "renamed", tag=1) for _ in range(2)]
    wait_until(lambda: any(call.done() for call in calls), "one request to be refused")
    puppet.set("load")
    assert sorted(call.result().status for call in calls) == [200, 429]
    server.wait_ready()


@pytest.mark.parametrize("how", ["unregister", "stop"])
def test_loading_workflow_that_goes_answers_all_who_wait(start, store, later, how):
    Puppet(store).set("hold-load")
    write_war(store / "flow.war", one_model("puppet"))
    server = start()
    registering = later(server.manage, "POST", "/workflows?url=flow.war")
    wait_until(lambda: names(server, "model"), "the node to be added")
    waiting = later(run, server)
    wait_until(lambda: metric(server, "torchd_buffered_bytes"), "the request to arrive")
    if how == "stop":
        server.stop()
    else:
        assert server.manage("DELETE", "/workflows/flow").status == 200
        assert_nothing_is_left(server)
    for call in (registering, waiting):
        assert call.result().status == 503
        assert ("stopping" if how == "stop" else "was unregistered") in call.result().text


def test_start_up_failure_ends_the_server_or_bars_readiness(start, store, tmp_path, ports):
    puppet = Puppet(store)
    puppet.set("broken")
    write_war(store / "lacking.war", one_model("absent.mar"))
    write_war(store / "failing.war", one_model("puppet"))
    for args, cause in [
        (["store/lacking.war"], "Model not found at: absent.mar"),
        (["store/failing.war"], "the weights are missing"),
        (["absent.war"], "Workflow not found at: absent.war"),
        (["store/lacking.war", "--models", "all"], "needs --model-store"),
    ]:
        done = run_torchd(tmp_path, "serve", *ports, *args)
        assert (done.returncode, cause in done.stdout.splitlines()[-1]) == (1, True), done.stdout

    server = start("--workflows", "all")
    wait_until(lambda: "the weights are missing" in run(server, "failing").text, "the failure")
    reply = run(server, "lacking")
    assert (reply.status, "absent.mar" in reply.text) == (404, True)
    puppet.clear("broken")
    wait_until(lambda: run(server, "failing").status == 200, "the node to load")
    [reason] = server.infer("GET", "/v2/health/ready").json()["reasons"]
    assert reason.startswith('Workflow "lacking" has failed')
    assert server.manage("DELETE", "/workflows/lacking").status == 200
    server.wait_ready()


def test_node_can_be_replaced_or_removed_and_no_snapshot_keeps_it(launch, store, ports):
    write_mar(store / "echo.mar", ECHO)
    write_model(store / "loud", "def handle(data, context): return data and ['LOUD']")
    for name in ("flow", "later"):
        spec = "models: {m: {url: echo.mar}}\ndag: {m: [post]}"
        write_war(store / f"{name}.war", spec, ECHO.replace("handle", "post"))

    def start():
        flags = ["--disable-token-auth", "--enable-model-api", "--workers", 1, *ports]
        args = ["--start", "--foreground", "--model-store", store, "--models", "echo.mar"]
        server = launch([*args, "--workflows", "flow.war", *flags], ports[1])
        server.wait_ready()
        return server

    server = start()
    register(server, "later.war")
    assert server.manage("POST", "/models?url=loud&model_name=flow__m&replace=true").status == 200
    assert run(server).text == "LOUD"
    assert server.manage("DELETE", "/models/later__m").status == 200
    assert "Error executing m: Model not found: later__m" in run(server, "later").text
    assert server.manage("GET", "/workflows/later").json()[0]["nodes"][0]["state"] == "MISSING"
    assert server.manage("POST", "/models?url=loud&model_name=later__m").status == 200
    assert run(server, "later").text == "LOUD"
    server.stop()
    snapshots = list((server.folder / "logs/config").iterdir())
    assert snapshots
    assert not any(re.search("flow__|later__", path.read_text()) for path in snapshots)

    server = start()
    assert (names(server, "workflow"), names(server, "model")) == (["flow"], ["echo", "flow__m"])
    assert server.infer("POST", "/wfpredict/flow", "x").text == "x"
    assert not re.search("ERROR|Failed|skipped", server.log)
    assert server.infer("POST", "/invocations", "only").text == "only"


def test_only_start_up_workflow_answers_the_routes_that_name_no_model(serve, store):
    write_model(store / "echo", ECHO)
    write_war(store / "flow.war", one_model("echo"))
    (store / "own.properties").write_text("predict_route=/score")
    server = serve(store / "flow.war", "--ts-config", store / "own.properties")
    for path in ("/invocations", "/score"):
        assert server.infer("POST", path, b"hello").body == b"hello"


def test_properties_may_name_a_workflow_store_that_is_not_there(start):
    server = start(config="workflow_store=wf-store")
    assert "not found in workflow store" in register(server, "flow.war", status=404)["message"]
