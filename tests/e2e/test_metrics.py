"""TorchServe's metrics, metrics.yaml, the modes, and the sampling of the system."""

import os
import re
import shutil
import socket

import psutil
import pytest
from harness import run_torchd, together, wait_until, write_model
from harness.logs import families, logged, read_log
from harness.puppet import is_alive, metric

HOST = socket.gethostname()
OF_MODEL = {"ModelName": "m", "Level": "Model", "Hostname": HOST}
# Runs each request's body, with `m` for the metrics.
OBEDIENT = """
    from ts.metrics.caching_metric import CachingMetric
    from ts.metrics.dimension import Dimension as D
    from ts.metrics.metric_type_enum import MetricTypes as T
    from ts.metrics.metrics_store import MetricsStore
    from ts.service import emit_metrics

    def handle(data, context):
        m = context.metrics
        if not data:
            return m.add_counter("AtLoad", 1)
        return [repr(eval(row["body"], globals(), {"m": m, "i": i})) for i, row in enumerate(data)]
"""
YAML = """\
dimensions:
  - &model "ModelName"
  - &level "Level"
ts_metrics:
  counter:
    - name: Requests2XX
      unit: Answers
      dimensions: [Tier, Box]
  histogram:
    - {name: QueueTime, unit: Milliseconds, dimensions: [*level, Hostname]}
model_metrics:
  counter:
    - {name: Calls, unit: count, dimensions: [Lang, *model, *level]}
  histogram:
    - {name: Size, unit: MB, dimensions: [*model, *level]}
"""
SYSTEM = "CPUUtilization MemoryUsed MemoryAvailable MemoryUtilization DiskUsage DiskAvailable"
SYSTEM = [*SYSTEM.split(), "DiskUtilization"]
SMI = """\
#!/bin/sh
case "$1" in
*memory.total) printf '0, 37, 2000, 8000\\n1, [N/A], 10, 1000\\nnonsense\\n' ;;
*) printf 'index\\n0\\n1\\n' ;;
esac
"""


@pytest.fixture
def logs(tmp_path):
    return tmp_path / "logs"


@pytest.fixture
def run(start, store, tmp_path):
    def start_model(config="", yaml=None, model_config=None, **options):
        write_model(store / "m", OBEDIENT, config=model_config)
        if yaml is not None:
            (tmp_path / "m.yaml").write_bytes(yaml.encode() if isinstance(yaml, str) else yaml)
            config += "\nmetrics_config=m.yaml"
        server = start("--models", "m", config=config, **options)
        server.wait_ready()
        return server

    return start_model


def do(server, code):
    reply = server.predict("m", code)
    assert reply.status == 200, reply.text
    return reply


def samples(server, name):
    found = families(server.metrics()).get(name)
    return [(sample.labels, sample.value) for sample in found.samples] if found else []


def test_every_torchserve_metric_is_served_by_default(run):
    server = run()
    do(server, "m.add_time('HandlerTime', 3)")
    server.predict("m/1.0", "1")
    server.predict("m", "1 / 0")
    server.predict("none", "1")
    wait_until(lambda: samples(server, "MemoryUtilization"))
    of_host = {"Level": "Host", "Hostname": HOST}
    for name in [*SYSTEM, "QueueTime", "WorkerThreadTime", *(f"Requests{n}XX" for n in "245")]:
        ((labels, value),) = samples(server, name)
        assert labels == of_host, name
        assert value > 0 or name in ("CPUUtilization", "QueueTime"), name
    assert metric(server, "WorkerLoadTime", WorkerName="W-9000-m_1.0", **of_host) > 0
    assert samples(server, "HandlerTime") == [(OF_MODEL, 3)]
    assert samples(server, "AtLoad") == [(OF_MODEL, 1)]
    assert metric(server, "PredictionTime", **OF_MODEL) > 0
    for version, count in (("default", 2), ("1.0", 1)):
        labels = {"model_name": "m", "model_version": version, "hostname": HOST}
        assert metric(server, "ts_inference_requests_total", **labels) == count
        waited = metric(server, "ts_queue_latency_microseconds_total", **labels)
        assert metric(server, "ts_inference_latency_microseconds_total", **labels) > waited

    total_mb = psutil.virtual_memory().total / 2**20
    used_mb = metric(server, "MemoryUsed")
    assert used_mb + metric(server, "MemoryAvailable") == pytest.approx(total_mb)
    assert metric(server, "MemoryUtilization") == pytest.approx(100 * used_mb / total_mb, abs=0.1)
    assert metric(server, "DiskUsage") == pytest.approx(shutil.disk_usage("/").used / 2**30, abs=5)
    page = server.metrics()
    assert f'\nRequests4XX{{Level="Host",Hostname="{HOST}",}} 1.0\n' in page
    assert "# HELP GPUMemoryUsed Torchserve prometheus gauge metric with unit: Megabytes\n" in page
    assert 0 < wait_until(lambda: metric(server, "torchd_loop_utilization")) <= 1


@pytest.mark.parametrize(
    ("mode", "logs_ts_counters", "logs_others"),
    [("log", 1, 1), ("Legacy ", 0, 1), ("prometheus", 0, 0), ("statsd", 1, 1)],
)
def test_the_mode_chooses_what_is_logged_and_all_is_served(
    run, logs, mode, logs_ts_counters, logs_others
):
    server = run(f"metrics_mode={mode}")
    do(server, "1")
    assert metric(server, "ts_inference_requests_total") == metric(server, "AtLoad") == 1
    server.stop()
    names = {
        line["name"] for line in read_log(logs, "ts_metrics") + read_log(logs, "model_metrics")
    }
    assert ("ts_inference_requests_total" in names) == logs_ts_counters
    assert (
        len(names & {"QueueTime", "WorkerLoadTime", "AtLoad", "PredictionTime"}) == 4 * logs_others
    )
    assert ("got 'statsd'; taken as log" in server.log) == (mode == "statsd")


def test_a_metrics_line_names_its_requests(run, logs):
    server = run(model_config="batchSize: 2\nmaxBatchDelay: 20000")
    code = "m.add_counter('One', 1, i), m.add_size('All', 18e6), m.add_error('Bad', 0.00025)"
    ids = {reply.headers["x-request-id"] for reply in together(lambda _: do(server, code), "12")}
    for name in ("PredictionTime", "All"):
        assert set(logged(logs, "model_metrics", name=name)[0]["ids"].split(",")) == ids
    assert {line["ids"] for line in logged(logs, "model_metrics", name="One")} == ids
    logged(logs, "model_metrics", name="All", unit="Megabytes", value="1.8E7")
    logged(logs, "model_metrics", name="Bad", value="2.5E-4", dimensions="Level:Error", ids="null")
    assert len(logged(logs, "model_metrics", name="AtLoad")[0]["ids"]) == 36


def test_async_calls_share_their_metrics_and_keep_their_own_ids(start, store, logs):
    source = """
        import asyncio

        class Handler:
            def initialize(self, context):
                context.metrics.add_metric_to_cache("Calls", "count", ["a", "b"])
                self.arrived = 0

            async def handle(self, data, context):
                self.arrived += 1
                while self.arrived < 2:
                    await asyncio.sleep(0.001)
                context.metrics.add_counter("Calls", int(data[0]["body"]))
                return ["ok"]
    """
    write_model(store / "m", source, config="asyncCommunication: true")
    server = start("--models", "m")
    for value, reply in zip("12", together(lambda body: do(server, body), "12"), strict=True):
        parts = {"value": f"{value}.0", "ids": reply.headers["x-request-id"]}
        logged(logs, "model_metrics", name="Calls", dimensions="a:m,b:Model", **parts)


def test_a_label_cannot_pose_as_fields_of_a_line(run, logs):
    server = run()
    do(server, r"m.add_counter('C', 1, dimensions=[D('k', 'a|#b,c\nd')])")
    logged(logs, "model_metrics", name="C", dimensions="k:a_#b_c_d,ModelName:m,Level:Model")
    assert metric(server, "C", k="a|#b,c\nd") == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_metrics_file_chooses_and_shapes_metrics(run, logs, encoding):
    saved = YAML if encoding == "utf-8" else YAML.replace("\n", " \r\n").replace("unit", "Unit")
    server = run(yaml=saved.encode(encoding))
    known = do(server, "type(m).__name__, m.cache_keys()[:2], m.get_metric('Calls').unit").text
    assert known == "('MetricsCacheYamlImpl', ['counter:Calls', 'counter:AtLoad'], 'Count')"
    do(server, "m.add_counter('Calls', 2, dimensions=[D('other', 'en')]), m.add_size('Size', 2)")
    do(server, "m.add_counter('Unlisted', 1, None, [D('n', 1)]), m.add_time('HandlerTime', 1)")
    do(server, "m.add_counter('Unlisted', 1, None, [D('n', 2)])")

    page = families(server.metrics())
    types = {name: family.type for name, family in page.items() if not name.startswith("torchd_")}
    assert types == {
        "Requests2XX": "counter",
        "QueueTime": "histogram",
        "Calls": "counter",
        "Size": "histogram",
    }
    assert metric(server, "torchd_requests_total") == metric(server, "QueueTime_count") == 4
    assert page["Requests2XX"].samples[0].labels == {"Tier": "Host", "Box": HOST}
    assert samples(server, "Calls") == [({"Lang": "en", **OF_MODEL}, 2)]
    assert [metric(server, "Size_bucket", le=bound) for bound in ("1.0", "2.5")] == [0, 1]
    logged(logs, "ts_metrics", name="Requests2XX", unit="Answers", dimensions="Tier:Host")
    logged(logs, "model_metrics", unit="count", dimensions="Lang:en,ModelName:m,Level:Model")
    server.stop()
    assert re.findall(r"the metric (\w+) is dropped: .*auto_detect", server.log) == [
        "AtLoad",
        "Unlisted",
    ]


@pytest.mark.parametrize(("yaml", "detect"), [(YAML, True), ("ts_metrics:", True), (None, False)])
def test_auto_detect_decides_about_unlisted_handler_metrics(run, yaml, detect):
    server = run(f"model_metrics_auto_detect={detect}", yaml)
    do(server, "1")
    assert metric(server, "AtLoad") == detect
    assert metric(server, "PredictionTime") > 0
    assert bool(samples(server, "WorkerLoadTime")) == (yaml is None)


def test_entries_that_torchserve_starts_with_get_warnings(run):
    server = run(
        yaml="""
        ts_metric: {}
        ts_metrics:
          counter:
            - {name: ts_inference_requests_total, unit: Count, dimensions: [model, host]}
            - {name: Requests4XX, unit: Count, dimensions: [a, b, c]}
            - {name: Request2XX, unit: Count, dimensions: []}
        model_metrics:
          gauge: [{name: Twice, unit: ms, dimensions: []}]
          counter: [{name: Twice, unit: ms, dimensions: [a]}]
        """
    )
    do(server, "m.add_time('Twice', 1), m.add_metric_to_cache('Twice', 'ms').add_or_update(1)")
    assert samples(server, "ts_inference_requests_total") == [({"model": "m", "host": HOST}, 1)]
    server.wait_log("the metric Twice is dropped: it has not as many dimensions")
    for warning in (
        "'ts_metric' is ignored",
        "Requests4XX has 3 dimensions, but its values are those of 'Level Hostname'",
        "Request2XX in ts_metrics gets no values",
        "Twice is listed twice in model_metrics",
    ):
        assert warning in server.log


def gauge(entry):
    return f"model_metrics: {{gauge: [{{name: ok, unit: ms, dimensions: []}}, {entry}]}}"


@pytest.mark.parametrize(
    ("yaml", "message"),
    [
        (None, "No such file"),
        ("", "it has neither ts_metrics: nor model_metrics:"),
        ("ts_metrics:\n\tgauge:", "line 2, column 1: a tab"),
        ("ts_metrics: *level", "line 1, column 13: no anchor"),
        ("ts_metrics: [a]", "ts_metrics is not a map; put its entries under counter:"),
        ("ts_metrics: {summary: []}", "has the type 'summary'; use counter, gauge or histogram"),
        ("ts_metrics: {gauge: {name: a}}", "ts_metrics.gauge is not a list"),
        (gauge("a"), "model_metrics.gauge, entry 2 (no name): expected a map"),
        (gauge("{unit: ms}"), "entry 2 (no name): name is missing; write an entry as"),
        (gauge("{name: 7}"), "name is not text; write one word, in quotes"),
        (gauge(f"{{name: {'n' * 201}}}"), "name has over 200 bytes"),
        (gauge("{name: a, dimensions: []}"), "entry 2 (a): unit is missing"),
        (gauge("{name: a, units: ms}"), "entry 2 (a): unknown key 'units'"),
        (gauge("{name: a, unit: s, dimensions: b}"), "dimensions is not a list"),
        (gauge("{name: a, unit: s, dimensions: [b, b]}"), "the dimension b comes twice"),
        (gauge("{name: a, unit: s, dimensions: [le]}"), "Prometheus reserves the dimension le"),
        (gauge(f"{{name: a, unit: s, dimensions: {[*'abcdefghijklmnopq']}}}"), "keep at most 16"),
        (gauge("{name: torchd_a}"), "torchd_ metrics are always reported"),
        (gauge("{name: torchd.a}"), "torchd_ metrics are always reported"),
    ],
)
def test_a_faulty_metrics_file_stops_the_start_and_names_the_place(tmp_path, ports, yaml, message):
    if yaml is not None:
        (tmp_path / "m.yaml").write_text(yaml)
    done = run_torchd(tmp_path, "serve", "model", "--metrics-config", "m.yaml", *ports)
    assert done.returncode == 1
    assert "Invalid configuration: metrics_config: " in done.stdout
    assert str(tmp_path / "m.yaml") in done.stdout
    assert message in done.stdout


def test_metrics_lines_that_a_handler_prints_count(run, logs):
    server = run("log_level=warn")
    for line in ("a.b.ms:7|#k:v:w|#type:HISTOGRAM|#hostname:h,1,r1,r2", "N.Count:2|#", "N.x:y|#"):
        do(server, f"print('[METRICS]{line}')")
    do(server, "CachingMetric('Own', 'ms', ['k'], T.GAUGE).add_or_update(4, ['v'], 'r3')")
    assert wait_until(lambda: metric(server, "Own", k="v")) == 4
    assert metric(server, "a_b_sum", k="v:w") == 7
    assert samples(server, "N") == [({"Hostname": HOST}, 2)]
    server.stop()
    assert "requestID:r1,r2,timestamp" in (logs / "model_metrics.log").read_text()


def test_values_past_the_limit_on_series_are_still_logged(run, logs):
    server = run()
    do(server, "[c.add_counter('Hits', 1, 0, [D('User', n)]) for c in [m] for n in range(1100)]")
    assert len(samples(server, "Hits")) == 999  # and AtLoad
    server.stop()
    assert (logs / "model_metrics.log").read_text().count("Hits.Count:1.0|#User:") == 1100


def test_a_store_is_emitted_at_any_log_level_and_its_labels_stay_text(run):
    server = run("log_level=warn")
    label = "a,b|c\n[METRICS]Forged.Count:1|#k:v"
    add = f"add_time('Old', 3, None, 'ms', [D('k', {label!r})])"
    do(server, f"(s := MetricsStore('id', 'm')).{add}, emit_metrics(s.store)")
    assert wait_until(lambda: samples(server, "Old")) == [
        ({"k": "a_b_c_[METRICS]Forged.Count:1_#k:v", **OF_MODEL}, 3)
    ]
    assert not samples(server, "Forged")


def test_the_system_is_sampled_at_each_interval_unless_disabled(start, serve, store, tmp_path):
    (tmp_path / "off.properties").write_text("disable_system_metrics=true")
    unsampled = serve("--model-store", store, "--ts-config=off.properties")
    start(config="metric_time_interval=1")
    wait_until(lambda: len(logged(tmp_path / "logs", "ts_metrics", name="CPUUtilization")) >= 2)
    assert not samples(unsampled, "CPUUtilization")


@pytest.mark.parametrize("collector", ["", "ts/metrics/metric_collector.py --gpu 2"])
def test_gpus_are_sampled_through_nvidia_smi(start, tmp_path, collector):
    (tmp_path / "nvidia-smi").write_text(SMI)
    (tmp_path / "nvidia-smi").chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": None}
    server = start(config=f"system_metrics_cmd={collector}", env=env)
    wait_until(lambda: len(samples(server, "GPUMemoryUsed")) == 2 and metric(server, "MemoryUsed"))

    def by_device(name):
        return {labels["DeviceId"]: value for labels, value in samples(server, name)}

    assert by_device("GPUMemoryUsed") == {"0": 2000, "1": 10}
    assert by_device("GPUMemoryUtilization") == {"0": 25, "1": 1}
    assert samples(server, "GPUUtilization") == [
        ({"Level": "Host", "DeviceId": "0", "Hostname": HOST}, 37)
    ]
    wait_until(lambda: all(samples(server, name) for name in SYSTEM))


def test_a_users_collector_replaces_the_sampling(run, tmp_path):
    (tmp_path / "collect.py").write_text(
        "import logging, sys\n"
        "from ts.metrics import process_memory_metric, system_metrics as s\n"
        "def fans():\n"
        "    s.system_metrics.append(s.Metric('FanSpeed', sys.argv[2], 'rpm', s.dimension))\n"
        "logging.basicConfig(stream=sys.stdout, format='%(message)s', level=logging.INFO)\n"
        "s.collect_all(sys.modules[__name__], 0)\n"
        "process_memory_metric.check_process_mem_usage(sys.stdin)\n"
        "sys.stdin.seek(0)\n"
        "print('workers:', input())\n"
        "sys.exit('no more')\n"
    )
    server = run("system_metrics_cmd=collect.py  --speed 900\nmetric_time_interval=1")
    (pid,) = server.worker_pids("m")
    server.wait_log(f"workers: {pid}\n")
    wait_until(lambda: server.log.count("MODEL_LOG - no more") >= 2)
    assert samples(server, "FanSpeed") == [({"Level": "Host", "Hostname": HOST}, 900)]
    assert not samples(server, "MemoryUsed")
    assert f" {pid}:" not in server.log
    assert server.log.count("are missing: it exited with status 1, after: no more") == 1


def test_a_collector_that_hangs_holds_up_neither_serving_nor_the_stop(run, tmp_path):
    (tmp_path / "hang.py").write_text(
        "import os, time\nprint('I am', os.getpid(), flush=True)\ntime.sleep(600)"
    )
    server = run("system_metrics_cmd=hang.py\nmetric_time_interval=1")
    pid = int(wait_until(lambda: re.search(r"I am (\d+)", server.log))[1])
    do(server, "1")
    server.stop()
    wait_until(lambda: not is_alive(pid))
