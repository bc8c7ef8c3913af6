"""A real Prometheus scrapes torchd, and its own checker reads the page."""

import re
import subprocess

import pytest
from harness import ROOT, markdown, wait_until, write_model
from harness.programs import debian_program
from harness.prometheus import prometheus

pytestmark = [pytest.mark.full, pytest.mark.timeout(1200)]

TORCHSERVES_STYLE = re.compile(
    r'([A-Z]\w+|ts_\w+_microseconds) .*(snake_case.*|"_total" suffix|use base unit .*)'
    r"|naps_total label names .*snake_case.*"  # ModelName, Level and Hostname
)

SLEEPER = """
    import time
    def handle(data, context):
        if data:
            time.sleep(data[0]["body"]["seconds"])
            context.metrics.add_counter("naps_total", 1)
            return ["done"]
"""


@pytest.fixture
def server(start, store):
    write_model(store / "m", SLEEPER)
    server = start("--models", "m")
    server.wait_ready()
    for seconds in [0] * 17 + [0.3] * 3:
        assert server.predict("m", json={"seconds": seconds}).status == 200
    assert server.predict("m", json={}).status == 503
    return server


@pytest.fixture
def query(server, tmp_path):
    """The value of a PromQL expression with one result; None while there is none."""
    with prometheus(tmp_path, {server.port + 2: {}}) as ask:

        def value(expression):
            if results := ask(expression):
                [(_, only)] = results
                return only

        yield value


def test_queries_give_what_was_served(query):
    assert wait_until(lambda: query('up{job="torchd"}'), "a scrape", timeout=60) == 1
    assert query('torchd_requests_total{model="m",outcome="answered"}') == 20
    assert query('torchd_requests_total{model="m",outcome="failed"}') == 1
    assert query('ts_inference_requests_total{model_name="m",model_version="default"}') == 21
    assert query("Requests5XX") >= 1
    assert query("naps_total") == 20
    assert query("torchd_batch_size_sum / torchd_batch_size_count") == 1

    seconds = query("torchd_request_duration_seconds_sum")
    assert seconds >= 0.9
    assert query("ts_inference_latency_microseconds") == pytest.approx(seconds * 1e6, rel=1e-3)
    assert query("ts_queue_latency_microseconds") == pytest.approx(
        query("torchd_queue_duration_seconds_sum") * 1e6, abs=20
    )
    quantile = "histogram_quantile({}, torchd_request_duration_seconds_bucket)".format
    assert query(quantile(0.5)) < 0.25 <= query(quantile(0.95))


def test_promtool_faults_only_names_that_are_torchserves(server):
    done = subprocess.run(
        [debian_program("prometheus", "usr/bin/promtool"), "check", "metrics"],
        input=server.metrics(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    # Dashboards are built on those names. A page that cannot be parsed has another status.
    only_style = 3
    assert done.returncode == only_style, done.stdout
    findings = done.stdout.splitlines()
    assert [line for line in findings if not TORCHSERVES_STYLE.fullmatch(line)] == []


def test_the_alerts_of_the_operations_page_are_valid_and_name_real_series(server):
    page = (ROOT / "docs/operations.md").read_text()
    [rules] = (b.text for b in markdown.blocks(page) if b.text.startswith("# alerts.yaml"))
    (server.folder / "alerts.yaml").write_text(rules)
    promtool = debian_program("prometheus", "usr/bin/promtool")
    subprocess.run([promtool, "check", "rules", server.folder / "alerts.yaml"], check=True)
    metrics = server.metrics()
    assert set(re.findall(r"torchd_\w+", rules)) <= set(re.findall(r"^\w+", metrics, re.M))
    outcomes = "|".join(re.findall(r'outcome=~"(.*?)"', rules)).split("|")
    assert set(outcomes) <= set(re.findall(r'outcome="(\w+)"', metrics))
