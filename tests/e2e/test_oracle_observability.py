"""Dashboards and log shippers see the same from pip's TorchServe and from torchd."""

import contextlib
import re

import pytest
from harness import Server, request, wait_until, write_model
from harness.logs import LONG, families, logged, read_log

from bench import torchserve
from bench.environments import program
from bench.ports import free_ports
from bench.processes import Command, ProcessTree

pytestmark = [pytest.mark.full, pytest.mark.timeout(400)]

HANDLER = """
    import socket, sys
    from ts.metrics.dimension import Dimension
    from ts.metrics.metric_type_enum import MetricTypes

    def handle(data, context):
        m = context.metrics
        if data is None:
            return m.add_counter("AtLoad", 1)
        if data[0].get("fail"):
            raise KeyError("missing")
        print("said")
        print("grumbled", file=sys.stderr)
        m.add_counter("Calls", 2, dimensions=[Dimension("Lang", "en")])
        m.add_time("HandlerTime", 12345678.9)
        m.add_time("Step", 0.00002, metric_type=MetricTypes.HISTOGRAM)
        m.add_size("Size", 1.5)
        m.add_error("Mishap", 1)
        m.add_metric_to_cache("Declared", "count", ["kind"]).add_or_update(1, ["x"])
        print("[METRICS]Printed.Seconds:7|#Level:Model|#type:GAUGE|#hostname:%s,1700000000,r"
              % socket.gethostname())
        return ["ok"]
"""
YAML = """
dimensions: [&model ModelName, &level Level, &host Hostname]
ts_metrics:
  counter:
    - {name: Requests2XX, unit: Answers, dimensions: [Tier, Box]}
  gauge:
    - {name: MemoryUtilization, unit: Percent, dimensions: [*level, *host]}
  histogram:
    - {name: QueueTime, unit: Milliseconds, dimensions: [*level, *host]}
model_metrics:
  counter:
    - {name: Calls, unit: count, dimensions: [Tongue, *model, *level]}
    - {name: Never, unit: count, dimensions: []}
  histogram:
    - {name: Size, unit: MB, dimensions: [*model, *level]}
    - {name: PredictionTime, unit: ms, dimensions: [*model, *level]}
"""
# Their values do not depend on the machine or the moment.
EXACT = {"AtLoad", "Calls", "HandlerTime", "Step", "Size", "Mishap", "Declared", "Printed"}
EXACT |= {"Requests4XX", "Requests5XX", "ts_inference_requests_total"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def exercise(port):
    def ready():
        with contextlib.suppress(ConnectionError):
            # Describing it any sooner would count as a 404.
            known = '"m"' in request(port + 1, "GET", "/models").text
            return known and '"READY"' in request(port + 1, "GET", "/models/m").text

    wait_until(ready, "the model", timeout=150)
    for path, body, status in [
        ("/predictions/m?a=b%20c", "x=1", 200),
        ("/predictions/m", "fail=1", 503),
        ("/no%20such", "", 404),
        ("/predictions/m/1.0", "x=1", 200),
    ]:
        assert request(port, "POST", path, body, headers=FORM).status == status


def view_of_page(port, _folder):
    page = families(request(port + 2, "GET", "/metrics").text)
    return {
        name: (
            family.type,
            family.documentation,
            sorted(
                (s.name, [*s.labels.items()], s.value if name in EXACT else None)
                for s in family.samples
            ),
        )
        for name, family in page.items()
        if not name.startswith("torchd_")
    }


def view_of_logs(_port, folder):
    logs = folder / "logs"
    logged(logs, "access_log", request="POST /predictions/m/1.0 HTTP/1.1")
    view = {("access", *line.values()) for line in read_log(logs, "access_log")}
    view = {line for line in view if line[1].startswith("POST")}
    for file in ("ts_metrics", "model_metrics"):
        for line in read_log(logs, file):
            ids = re.sub(r"[-0-9a-f]{36}", "ID", line.pop("ids", ""))
            value = line.pop("value")
            view.add((file, *line.values(), ids, value if line["name"] in EXACT else None))
    lines = read_log(logs, "model_log")
    view |= {tuple(line.values()) for line in lines if line["text"] in ("said", "grumbled")}
    loggers = {match["logger"] for match in re.finditer(LONG, (logs / "ts_log.log").read_text())}
    return view | {logger for logger in loggers if not logger.startswith(("org.", "io."))}


@pytest.mark.parametrize(
    ("mode", "yaml", "view"),
    [
        ("prometheus", None, view_of_page),
        ("prometheus", YAML, view_of_page),
        ("log", None, view_of_logs),
        ("log", YAML, view_of_logs),
        ("legacy", None, view_of_logs),
    ],
    ids=["page", "page-of-a-file", "logs", "logs-of-a-file", "legacy-logs"],
)
def test_metrics_and_logs_are_torchserves(tmp_path, mode, yaml, view):
    write_model(tmp_path / "store/m", HANDLER)
    settings = {
        "metrics_mode": mode,
        "disable_system_metrics": "false",
        "default_workers_per_model": 1,
        "model_metrics_auto_detect": str(not yaml).lower(),
    }
    if yaml:
        (tmp_path / "metrics.yaml").write_text(yaml)
        settings["metrics_config"] = tmp_path / "metrics.yaml"

    def prepare(name):
        (folder := tmp_path / name).mkdir()
        port = free_ports(torchserve.PORT_COUNT)
        args = torchserve.start_args(folder, port, tmp_path / "store", settings)
        return folder, [*args, "--models", "m"], port

    folder, args, port = prepare("torchserve")
    command = Command([program("torchserve", "torchserve"), *args], {}, is_launcher=True)
    with ProcessTree(command, folder):
        exercise(port)
        torchd = Server(*prepare("torchd"))
        try:
            exercise(torchd.port)
            # Both report a little after they answer.
            with contextlib.suppress(AssertionError):
                wait_until(lambda: view(torchd.port, torchd.folder) == view(port, folder))
            assert view(torchd.port, torchd.folder) == view(port, folder)
        finally:
            torchd.stop()
