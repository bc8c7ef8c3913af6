"""Spans, as a collector gets them."""

import contextlib
import http.client
import json
import re
import signal
import socket
import time
from pathlib import Path

import psutil
import pytest
from google.protobuf.empty_pb2 import Empty
from harness import ROOT, run_torchd, together, wait_until, write_model
from harness.collector import Caller, Collector, attributes_of
from harness.keys import server_tls
from harness.modes import COUNTER, MEETING
from harness.origin import NO_PROXY
from harness.puppet import Puppet, is_alive, metric, wait_queued
from harness.rpc import INFERENCE, Code, ask, failure, predictor
from harness.workflows import write_war
from native.language import write_parrot
from native.models import COLOURS, write_onnx
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

ECHO = f"echo={ROOT}/examples/echo/handler.py"
ROUTE = "POST /predictions/{model}"
WHOLE = ["queue", "batch", "inference", ROUTE]
HEADERS = """
    def handle(rows, context):
        return rows and [context.get_all_request_header(0)]
"""


@pytest.fixture
def collector():
    with Collector() as running:
        yield running


@pytest.fixture
def traced(collector, serve_grpc):
    """`serve`, with spans that go to the collector at once."""

    def run(*args, endpoint=collector.url, env=None):
        env = {**NO_PROXY, "OTEL_BSP_SCHEDULE_DELAY": 0, **(env or {})}
        where = ["--trace-endpoint", endpoint] if endpoint else []
        return serve_grpc(*args, "--tracing", *where, env=env)

    return run


@pytest.fixture
def call(collector):
    """Predicts, and returns the reply and the spans."""

    def run(server, order, model="puppet", headers=None):
        caller = Caller()
        reply = server.predict(model, json=order, headers={**caller.headers, **(headers or {})})
        return reply, collector.trace(caller.trace_id)

    return run


def names(spans):
    return [span.name for span in spans]


def seconds(span):
    return (span.end_time_unix_nano - span.start_time_unix_nano) / 1e9


def in_order(*moments):
    return list(moments) == sorted(moments)


def outcome(span):
    """With the message, if it is an error."""
    assert (span.status.code == Status.STATUS_CODE_ERROR) == ("error.type" in attributes_of(span))
    return attributes_of(span).get("torchd.outcome"), span.status.message


@contextlib.contextmanager
def pending(server, caller, order, model="puppet"):
    """A request that has been sent. Leaving hangs up."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=20)) as c:
        headers = {"Content-Type": "application/json", **caller.headers}
        c.request("POST", f"/predictions/{model}", json.dumps(order), headers)
        yield c


def helpers(server):
    found = []
    for child in psutil.Process(server.process.pid).children():
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [child] * (child.name() == "torchd-otlp")
    return found


def wait_counted(server, exported, queue_full=0, export_failed=0):
    def counts():
        dropped = "torchd_spans_dropped_total"
        return (
            metric(server, "torchd_spans_exported_total"),
            metric(server, dropped, reason="queue_full"),
            metric(server, dropped, reason="export_failed"),
        )

    wait_until(lambda: sum(counts()) >= exported + queue_full + export_failed, "the counts")
    assert counts() == (exported, queue_full, export_failed)


def test_prediction_has_a_server_span_over_queue_batch_and_inference(traced, collector, store):
    source = """
        import time
        def handle(rows, context):
            time.sleep(0.05 * bool(rows))
            return rows and [context.get_all_request_header(0)]
    """
    server, caller, before = traced(write_model(store / "m", source)), Caller(), time.time_ns()
    headers = {"TraceParent": caller.traceparent, "tracestate": "a=1, b=2", "x-request-id": "mine"}
    reply = server.infer("POST", "/predictions/m?q=1", "x", headers={**headers, "User-Agent": "t"})
    queue, batch, inference, root = spans = collector.trace(caller.trace_id)

    assert names(spans) == WHOLE
    assert [s.kind for s in spans] == [Span.SPAN_KIND_INTERNAL] * 3 + [Span.SPAN_KIND_SERVER]
    parents = [root.span_id, root.span_id, batch.span_id, caller.span_id]
    assert [s.parent_span_id for s in spans] == parents
    assert len({s.span_id for s in spans}) == 4
    assert [s.flags for s in spans] == [0x101] * 3 + [0x301]
    assert {(s.trace_state, s.status.code) for s in spans} == {("a=1,b=2", 0)}
    starts = [s.start_time_unix_nano for s in (root, queue, batch, inference)]
    ends = [s.end_time_unix_nano for s in (inference, batch, root)]
    assert in_order(before - 2 * 10**6, *starts, *ends, time.time_ns())
    assert queue.end_time_unix_nano == batch.start_time_unix_nano
    assert seconds(inference) >= 0.05

    described = attributes_of(root)
    assert described.pop("client.port") > 0
    assert described == {
        "http.request.method": "POST",
        "http.route": "/predictions/{model}",
        "url.path": "/predictions/m",
        "network.protocol.version": "1.1",
        "http.response.status_code": 200,
        "client.address": "127.0.0.1",
        "user_agent.original": "t",
        "torchd.request.id": reply.headers["x-request-id"],
        "torchd.request.client_id": "mine",
        "torchd.model.name": "m",
    }
    model = {"torchd.model.name": "m", "torchd.model.version": "1.0"}
    worker = server.describe("m")["workers"][0]
    assert attributes_of(queue) == model
    assert attributes_of(batch) == {
        **model,
        "torchd.batch.id": batch.span_id.hex(),
        "torchd.batch.size": 1,
        "torchd.worker.id": int(worker["id"]),
        "torchd.worker.pid": worker["pid"],
        "torchd.outcome": "answered",
    }
    assert attributes_of(inference)["torchd.runtime"] == "python"

    got = {name: value for name, value in reply.json().items() if name.lower().startswith("trace")}
    own = f"00-{caller.trace_id.hex()}-{root.span_id.hex()}-01"
    assert got == {"traceparent": own, "tracestate": "a=1,b=2"}
    path, sent, export = collector.posts[0]
    assert (path, sent["Content-Type"]) == ("/v1/traces", "application/x-protobuf")
    resource = attributes_of(export.resource_spans[0].resource)
    assert (resource["service.name"], resource["process.pid"]) == ("torchd", server.process.pid)
    assert "libcurl" not in Path(f"/proc/{server.process.pid}/maps").read_text()
    wait_counted(server, 4)


def test_it_is_off_whatever_the_environment_says(collector, serve, store):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_EXPORTER_OTLP_HEADERS": "bad"}
    server = serve(write_model(store / "m", HEADERS), "--trace-ratio", 1, env={**env, **NO_PROXY})
    headers = {"TraceParent": Caller().traceparent, "tracestate": "not valid"}
    assert headers.items() <= server.predict("m", "x", headers=headers).json().items()
    assert "traceparent" not in server.predict("m", "x").json()
    assert "torchd_spans" not in server.metrics()
    server.stop()
    assert collector.posts == []
    assert "ENDPOINT is set, but torchd sends no spans without --tracing" in server.log
    assert "trace_ratio is ignored: tracing is off" in server.log


def test_missing_invalid_or_repeated_parent_starts_a_new_trace(traced, collector, store):
    server, caller = traced(write_model(store / "m", HEADERS)), Caller()
    both = {"traceparent": caller.traceparent, "Traceparent": caller.traceparent}
    for headers in ({}, {"traceparent": caller.traceparent.upper()}, both):
        got = server.predict("m", "x", headers={**headers, "tracestate": "a=1"}).json()
        match = re.fullmatch("00-(.{32})-.{16}-01", got["traceparent"])
        assert match and match[1] != caller.trace_id.hex() and "tracestate" not in got
        root = collector.trace(bytes.fromhex(match[1]))[-1]
        assert (root.parent_span_id, root.trace_state, root.flags) == (b"", "", 0x101)


def test_caller_decides_on_sampling_and_otherwise_the_ratio(traced, collector, store):
    server = traced(write_model(store / "m", HEADERS), "--trace-ratio", 0.5)

    def parent_of_handler(headers):
        return server.predict("m", "x", headers=headers).json()["traceparent"].split("-")[1::2]

    callers = [Caller(flags) for flags in ["00", "01"] * 10]
    followed = [parent_of_handler(caller.headers) for caller in callers]
    assert followed == [caller.traceparent.split("-")[1::2] for caller in callers]
    own = [parent_of_handler({}) for _ in range(60)]
    assert {flags for _, flags in own} == {"00", "01"}
    server.stop()
    sampled = [trace for trace, flags in followed + own if flags == "01"]
    assert sorted(span.trace_id.hex() for span in collector.spans) == sorted(sampled * 4)


def test_only_model_work_has_spans(traced, collector):
    server = traced(ECHO)
    for path in ["/ping", "/v2/health/live", "/v2/models/echo", "/v1/models", "/nowhere"]:
        server.infer("GET", path)
    server.infer("OPTIONS", "/predictions/echo")
    server.infer("POST", "/v2/logging")
    server.metrics()
    server.describe("echo")
    server.manage("GET", "/models/echo?customized=true")
    server.infer("BREW", "/invocations", "x")
    server.predict("absent", "x")
    server.stop()
    described, brewed = "GET /models/{model}", "HTTP /invocations"
    assert names(collector.spans) == [*WHOLE[:3], described, *WHOLE[:3], brewed, ROUTE]
    refused = collector.spans[-1]
    assert outcome(refused) == (None, "")
    assert attributes_of(refused)["http.response.status_code"] == 404
    assert "absent" in attributes_of(refused)["torchd.cause"]


def test_requests_of_one_batch_are_tied_together(traced, call, store):
    puppet = Puppet(store, config="batchSize: 3\nmaxBatchDelay: 20000\nadaptiveBatching: false")
    server = traced(puppet.path)
    ids = set()
    for _ in range(2):
        batches = [spans[1] for _, spans in together(lambda _: call(server, {}), range(3))]
        first, *others = sorted(batches, key=lambda span: len(span.links))
        links = [(link.trace_id, link.span_id) for span in batches for link in span.links]
        assert links == [(first.trace_id, first.span_id)] * len(others)
        ids |= {attributes_of(span)["torchd.batch.id"] for span in batches}
        assert {attributes_of(span)["torchd.batch.size"] for span in batches} == {3}
    assert len(ids) == 2


def test_failure_gives_its_cause_and_no_secret(traced, call, collector, puppet):
    """The credentials are the handler's own: it never sees the server's key."""
    server = traced(puppet.path)
    key = {"Authorization": "Bearer opensesame", "User-Agent": "\xff" * 3000}
    order = {"raise": "opensesame fails at https://me:hunter2@host/x?sig=hunter2"}
    _, spans = call(server, order, "puppet?key=hunter2", key)
    cause = "ValueError: *** fails at https://***@host/x?***"
    assert names(spans) == WHOLE
    assert [cause in outcome(span)[1] for span in spans] == [False, True, True, True]
    assert attributes_of(spans[-1])["user_agent.original"] == "\ufffd" * 341
    keyed = traced(puppet.path, env={"TORCHD_INFERENCE_KEY": "opensesame"})
    reply, [refused] = call(keyed, {}, "%ff%00", {"Authorization": "Bearer hunter2"})
    assert attributes_of(refused)["http.response.status_code"] == reply.status == 401
    assert not re.search("opensesame|hunter2", str(collector.spans))

    _, spans = call(server, {"exit": 3}, headers=key)
    assert names(spans) == ["queue", "batch", ROUTE]
    assert all("exited with status 3" in outcome(span)[1] for span in spans[1:])


def test_request_that_expires_is_refused_or_is_left(traced, call, collector, store):
    puppet = Puppet(store, config="clientTimeoutInMills: 300")
    patient = Puppet(store, "patient", config="jobQueueSize: 1")
    server = traced(puppet.path, patient.path, "--workers", 1)
    _, (queue, batch, root) = call(server, {"hold": "go"})
    assert (outcome(queue)[0], outcome(batch)[0]) == (None, "expired")
    assert "clientTimeoutInMills" in outcome(root)[1]
    _, (queue, root) = call(server, {})
    assert outcome(queue)[0] == "expired" and seconds(queue) >= 0.3
    hasty, body = Caller(), {"inputs": [], "parameters": {"timeout": 1000}}
    server.infer("POST", "/v2/models/puppet/infer", json=body, headers=hasty.headers)
    assert "the caller's own time limit" in outcome(collector.trace(hasty.trace_id)[0])[1]

    running, waiting = Caller(), Caller()
    with pending(server, running, {"tag": 1, "hold": "go"}, "patient"):
        patient.wait_started(1)
        with pending(server, waiting, {}, "patient"):
            wait_queued(server, 1, "patient")
            _, (queue, root) = call(server, {}, "patient")
            assert outcome(queue) == ("queue_full", attributes_of(root)["torchd.cause"])
        queue, root = collector.trace(waiting.trace_id)
        assert outcome(queue) == ("cancelled", "")
    queue, batch, root = collector.trace(running.trace_id)
    assert outcome(batch) == ("cancelled", "")
    assert attributes_of(root)["torchd.cause"] == "The client left"
    puppet.set("go")
    patient.set("go")


def test_batch_that_is_taken_back_counts_as_waiting(traced, collector, puppet):
    server = traced(puppet.path, "--workers", 1, "--trace-ratio", 0)
    for _ in range(100):  # shows it to be fast, so that it is sent batches ahead
        server.predict("puppet", json={})
    slow, behind = Caller(), Caller()
    with pending(server, slow, {"tag": 1, "hold": "go"}), pending(server, behind, {}) as second:
        puppet.wait_started(1)
        wait_queued(server, 1)
        wait_queued(server, 1)  # the first may have seen it before it was sent ahead
        released = time.time_ns()
        puppet.set("go")
        assert second.getresponse().status == 200
    spans = collector.trace(behind.trace_id)
    assert names(spans) == WHOLE
    assert spans[0].end_time_unix_nano > released - 2 * 10**6


def test_stream_is_one_inference_even_if_it_is_cut(traced, call, collector, puppet):
    server, caller = traced(puppet.path), Caller()
    assert names(call(server, {"chunks": ["a", "b"]})[1]) == WHOLE
    with pending(server, caller, {"chunks": ["a"], "hold": "go", "exit": 3}) as connection:
        assert connection.getresponse().status == 200
        puppet.set("go")
        spans = collector.trace(caller.trace_id)
    assert names(spans) == WHOLE
    assert all("Worker died" in outcome(span)[1] for span in spans[1:])


def test_overlapping_batches_each_have_their_own_time(traced, call, collector, store):
    models = [
        write_model(store / "stepped", COUNTER, config="continuousBatching: true\nbatchSize: 2"),
        write_model(store / "async", MEETING, config="asyncCommunication: true"),
        write_parrot(store / "parrot"),
    ]
    server, caller = traced(*models), Caller()
    for model, order in [("stepped", {"steps": 5, "sleep": 0.01}), ("async", {"block": 0.05})]:
        _, spans = call(server, order, model)
        assert names(spans) == WHOLE
        assert seconds(spans[1]) >= seconds(spans[2]) >= 0.05
    ask = {"model": "parrot", "prompt": "hello", "stream": True}
    server.infer("POST", "/v1/completions", json=ask, headers=caller.headers)
    _, batch, inference, root = collector.trace(caller.trace_id)
    assert (root.name, attributes_of(root)["torchd.model.name"]) == (
        "POST /v1/completions",
        "parrot",
    )
    assert 0 < attributes_of(batch)["torchd.time_to_first_token_us"] / 1e6 <= seconds(root)
    assert outcome(inference) == ("answered", "")


def test_request_that_is_passed_on_to_python_waits_twice(traced, collector, store):
    fields = {"handler": "image_classifier", "serializedFile": "m.onnx"}
    model = write_model(store / "m", None, config="maxRetryTimeoutInSec: 0", **fields)
    write_onnx(model / "m.onnx", COLOURS)
    server, caller = traced(model), Caller()
    # Only Pillow reads a bitmap, and this Python has no packages.
    assert server.predict("m", b"BM" + bytes(100), headers=caller.headers).status == 503
    spans = collector.trace(caller.trace_id)
    assert names(spans) == [*WHOLE[:3], "queue", ROUTE]
    assert [outcome(span)[0] for span in spans[1:4]] == ["passed_on", "passed_on", "failed"]


def test_grpc_call_is_traced_and_each_message_of_a_conversation(traced, collector, store):
    stub, good, bad, talk = (
        predictor(traced(ECHO, Puppet(store).path)),
        Caller(),
        Caller(),
        Caller(),
    )
    stub.Ping(Empty(), metadata=[*good.headers.items()])
    stub.Predictions(ask("echo", b"x"), metadata=[*good.headers.items()])
    *_, root = spans = collector.trace(good.trace_id)
    service = INFERENCE.strip("/")
    assert names(spans) == [*WHOLE[:3], f"{service}/Predictions"]
    assert (spans[0].parent_span_id, root.parent_span_id) == (root.span_id, good.span_id)
    assert {k: v for k, v in attributes_of(root).items() if re.match("rpc|http|url", k)} == {
        "rpc.system": "grpc",
        "rpc.service": service,
        "rpc.method": "Predictions",
        "rpc.grpc.status_code": 0,
    }

    # The puppet takes its input for parsed JSON, and so raises.
    code, details = failure(stub.Predictions, ask("puppet", b"x"), metadata=[*bad.headers.items()])
    root = collector.trace(bad.trace_id)[-1]
    assert (code, outcome(root)[1]) == (Code.INTERNAL, details)
    assert attributes_of(root)["rpc.grpc.status_code"] == code.value[0]

    list(stub.StreamPredictions2(iter([ask("echo", b"x")] * 2), metadata=[*talk.headers.items()]))
    wait_until(lambda: len(collector.trace(talk.trace_id)) == 8, "both messages' spans")
    roots = [s for s in collector.spans if s.parent_span_id == talk.span_id]
    assert names(roots) == [f"{service}/StreamPredictions2"] * 2


def test_workflow_has_each_attempt_of_each_node_under_its_span(collector, start, store):
    functions = """
        def a(rows, context): return rows and ["a"]
        def b(rows, context): return rows and 1 / 0
    """
    write_war(store / "flow.war", "models: {retry-attempts: 1}\ndag: {a: [b]}", functions)
    config = f"tracing=true\ntrace_endpoint={collector.url}\ntrace_delay_ms=0"
    server, caller = start("--workflow-store", store, config=config, env=NO_PROXY), Caller()
    assert server.manage("POST", "/workflows?url=flow.war").status == 200
    server.infer("POST", "/wfpredict/flow", "x", headers=caller.headers)
    *nodes, root = collector.trace(caller.trace_id)
    assert names(nodes) == WHOLE[:3] * 3
    assert [
        (span.parent_span_id, attributes_of(span)["torchd.model.name"], outcome(span)[0])
        for span in nodes[1::3]
    ] == [(root.span_id, "flow__a", "answered"), *[(root.span_id, "flow__b", "failed")] * 2]
    assert "Error executing b" in outcome(root)[1]


def test_standard_variables_apply_or_are_named(traced, call, collector, puppet):
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"{collector.url}/base/?key=hunter2",
        "OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Bearer%20hunter2",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
        "OTEL_SERVICE_NAME": "ranker",
        "OTEL_RESOURCE_ATTRIBUTES": "zone=a%2Cb",
        "OTEL_METRICS_EXPORTER": "none",
    }
    ignored = {
        "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
        "OTEL_EXPORTER_OTLP_CLIENT_KEY": "hunter2",
        "OTEL_TRACES_SAMPLER_ARG": "half",
    }
    server = traced(puppet.path, endpoint=None, env={**env, **ignored})
    reply, _ = call(server, {"env": ["OTEL_EXPORTER_OTLP_HEADERS", "OTEL_SERVICE_NAME"]})
    assert reply.json()["env"] == [None, "ranker"]
    path, headers, export = collector.posts[0]
    assert path == "/base/v1/traces?key=hunter2"
    assert (headers["Authorization"], headers["Content-Encoding"]) == ("Bearer hunter2", "gzip")
    resource = attributes_of(export.resource_spans[0].resource)
    assert (resource["service.name"], resource["zone"]) == ("ranker", "a,b")
    assert set(re.findall(r"(OTEL_\w+) is ignored", server.log)) == set(ignored)
    assert "hunter2" not in server.log


def test_bad_endpoint_stops_the_start(tmp_path, ports):
    done = run_torchd(tmp_path, "serve", *ports, ECHO, "--tracing", "--trace-endpoint", "host:4318")
    assert done.returncode == 1
    assert "trace_endpoint: expected a URL such as" in done.stdout


def test_https_collector_must_be_trusted(traced, tmp_path):
    tls = server_tls(tmp_path)
    with Collector(tls) as secure:
        for flags, count in [([], 0), (["--trace-ca-file", "a.crt"], 4)]:
            server = traced(ECHO, *flags, endpoint=secure.url)
            server.predict("echo", "x")
            server.stop()
            assert len(secure.spans) == count
            assert ("certificate" in server.log) == (count == 0)


def test_failed_export_is_tried_again_only_as_the_protocol_allows(traced, collector):
    server = traced(ECHO)
    receipt = ExportTraceServiceResponse(partial_success={"rejected_spans": 1})
    busy = (429, {"Retry-After": 0}, b"")
    steps = [
        ([(503, {}, b""), busy], 3, (1, 0, 0)),
        ([busy] * 8, 8, (1, 0, 1)),
        ([(400, {}, b"")], 1, (1, 0, 2)),
        ([(307, {"Location": f"{collector.url}/moved"}, b"")], 1, (1, 0, 3)),
        ([(200, {}, receipt.SerializeToString())], 1, (1, 0, 4)),
        ([(200, {}, b"\xff" * 200_000)], 1, (2, 0, 4)),
    ]
    for collector.answers, posts, counts in steps:
        collector.posts.clear()
        server.predict("absent", "x")  # makes one span
        wait_counted(server, *counts)
        assert len(collector.posts) == posts
    server.stop()
    assert re.findall("Sending spans to .*: (.*)", server.log) == ["it answered 503"]
    assert "again" in server.log


def test_grpcs_port_is_warned_of(traced):
    """No span is made, so nothing is sent there."""
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://collector.invalid:4317"}
    traced(ECHO, endpoint=None, env=env).wait_log("OTEL_EXPORTER_OTLP_ENDPOINT has port 4317")


def test_stuck_collector_costs_spans_and_a_dead_helper_costs_none(traced, collector):
    server = traced(ECHO, env={"OTEL_BSP_MAX_QUEUE_SIZE": 12, "OTEL_EXPORTER_OTLP_TIMEOUT": 60000})
    collector.answers = ["hang"]
    assert {server.predict("echo", "x").status for _ in range(10)} == {200}
    wait_counted(server, 0, queue_full=28)
    wait_until(lambda: collector.posts)
    helpers(server)[0].kill()
    wait_counted(server, 12, queue_full=28)
    assert len({span.span_id for span in collector.spans}) == len(collector.spans) == 12
    server.wait_log("torchd-otlp was killed")
    assert server.log.count("Spans are being dropped") == 1

    [helper] = helpers(server)
    collector.answers = ["hang"]
    server.predict("echo", "x")
    wait_until(lambda: not collector.answers)
    server.process.kill()
    server.process.wait()
    wait_until(lambda: not is_alive(helper.pid), "the helper to go")


@pytest.mark.full
def test_helper_that_hangs_is_replaced(traced):
    server = traced(ECHO, env={"OTEL_EXPORTER_OTLP_TIMEOUT": 2000})
    server.predict("echo", "x")
    wait_counted(server, 4)
    helpers(server)[0].suspend()
    server.predict("echo", "x")
    wait_counted(server, 8)
    server.wait_log("torchd-otlp hung")


def test_last_spans_are_sent_at_the_stop(traced, collector):
    server = traced(ECHO, env={"OTEL_BSP_SCHEDULE_DELAY": 600000})
    for _ in range(130):
        server.predict("echo", "x")
    wait_until(lambda: collector.spans, "a full batch")
    server.predict("echo", "x")
    [helper] = helpers(server)
    helper.send_signal(signal.SIGTERM)  # as systemd signals every process
    server.stop()
    assert (len(collector.posts), len(collector.spans)) == (2, 131 * 4)
    assert not is_alive(helper.pid) and "WARN" not in server.log


@pytest.mark.parametrize("listens", [False, True])
def test_collector_that_is_down_or_silent_does_not_hold_the_stop(traced, listens):
    with socket.socket() as mute:
        mute.bind(("127.0.0.1", 0))
        if listens:
            mute.listen()
        endpoint = f"http://127.0.0.1:{mute.getsockname()[1]}"
        server = traced(ECHO, endpoint=endpoint, env={"OTEL_EXPORTER_OTLP_TIMEOUT": 600000})
        server.predict("echo", "x")
        server.stop()
    assert "The last 4 spans did not reach" in server.log
