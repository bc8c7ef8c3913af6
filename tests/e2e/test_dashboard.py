"""The dashboard's queries and the autoscalers', put to a real Prometheus. No Grafana runs."""

import json
import math
import re
import threading

import pytest
import yaml
from harness import wait_until
from harness.manifests import CHART, KEDA, render
from harness.prometheus import prometheus
from harness.puppet import wait_queued
from native.language import complete, write_parrot

DASHBOARD = json.loads((CHART / "dashboard.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
VARIABLES = {v["name"]: v for v in DASHBOARD["templating"]["list"] if v["type"] == "query"}


def labels(pod, service="torchd-metrics"):
    """Those that a ServiceMonitor's targets get."""
    return {"namespace": "models", "service": service, "job": service, "pod": pod}


def expand(query, values):
    return re.sub(r"\$(\w+)", lambda name: {**values, "__rate_interval": "10s"}[name[1]], query)


def test_the_dashboard_names_only_metrics_that_are_served(serve, store):
    server = serve(write_parrot(store / "parrot"))
    complete(server, "hello")
    served = set(re.findall(r"^torchd_\w+", server.metrics(), re.M))
    named = set(re.findall(r"torchd_\w+", json.dumps(DASHBOARD)))
    assert named and named <= served


@pytest.mark.full
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("on_kubernetes", [True, False])
def test_every_query_of_the_dashboard_has_data(serve, store, tmp_path, later, on_kubernetes):
    server = serve(write_parrot(store / "parrot"))
    done = threading.Event()

    def load():
        while not done.wait(0.02):
            complete(server, "hello")

    loading = later(load)
    with prometheus(tmp_path, {server.port + 2: labels("a") if on_kubernetes else {}}) as ask:

        def has_data(query):
            return (results := ask(query)) and all(math.isfinite(value) for _, value in results)

        everything = {name: variable["allValue"] for name, variable in VARIABLES.items()}
        chosen = dict(everything)
        for name, variable in VARIABLES.items():
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            [(found, _)] = wait_until(lambda s=series: ask(expand(s, chosen)), series, timeout=60)
            chosen[name] = found.get(label, ".*")
        assert chosen["model"] == "parrot"
        assert (chosen["namespace"] == "models") == on_kubernetes
        for query in QUERIES:
            for values in (everything, chosen):
                wait_until(lambda q=query, v=values: has_data(expand(q, v)), query, timeout=30)
            assert ask(expand(query, {**chosen, "job": "another"})) == []
        assert ask(expand(QUERIES[0], chosen))[0][1] > 0
    done.set()
    loading.result()


@pytest.mark.full
@pytest.mark.timeout(1200)
def test_the_autoscalers_queries_give_the_queues_of_this_release(serve, puppet, tmp_path, later):
    targets = {}
    for waiting, its_labels in [(2, labels("a")), (5, labels("b")), (3, labels("c", "other"))]:
        server = serve(puppet.path)
        for _ in range(1 + waiting):
            later(server.predict, "puppet", json={"hold": "go"}, timeout=200)
        wait_queued(server, waiting)
        targets[server.port + 2] = its_labels

    [trigger] = render(autoscaling=KEDA)["ScaledObject/torchd"]["spec"]["triggers"]
    scaler = render(autoscaling={"enabled": True})["HorizontalPodAutoscaler/torchd"]
    [rule] = yaml.safe_load((CHART / "../prometheus-adapter.yaml").read_text())["rules"]["custom"]
    filled = {
        "Series": scaler["spec"]["metrics"][0]["pods"]["metric"]["name"],
        "LabelMatchers": 'namespace="models",pod=~"a|b"',
        "GroupBy": "pod",
    }
    adapters = re.sub(r"<<\.(\w+)>>", lambda name: filled[name[1]], rule["metricsQuery"])
    with prometheus(tmp_path, targets) as ask:
        wait_until(lambda: len(ask(rule["seriesQuery"])) == 3, "three scrapes", timeout=60)
        assert ask(trigger["metadata"]["query"]) == [({}, 7)]
        assert {found["pod"]: value for found, value in ask(adapters)} == {"a": 2, "b": 5}
    puppet.set("go")
