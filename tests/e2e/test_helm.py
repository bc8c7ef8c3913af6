"""What the chart renders and refuses. test_kubernetes.py applies it, and test_pods.py runs it."""

import json
import re

import pytest
import yaml
from harness import ROOT, run_torchd, write_mar
from harness.manifests import CHART, EVERYTHING, LEAST, helm, pod_spec, render

pytestmark = pytest.mark.timeout(900)  # the first test installs Helm
# It comes from conda-forge, which `make test` does without.
needs_helm = pytest.mark.full

SET_BY_THE_CHART = """
    host port platform inference_address management_address metrics_address extra_inference_address
    enable_metrics_api enable_grpc grpc_inference_address grpc_management_address
    grpc_inference_port grpc_management_port disable_token_authorization inference_key
    management_key model_store load_models shutdown_delay shutdown_timeout
"""


def read_settings(folder, objects):
    """As the server reads them, by the pod's own command."""
    write_mar(folder / "m.mar", "def handle(data, context): return data")
    text = objects["ConfigMap/torchd"]["data"]["config.properties"]
    (folder / "chart.properties").write_text(text.replace("/home/model-server/model-store", "."))
    command = pod_spec(objects)["containers"][0]["command"][1:]
    done = run_torchd(folder, "config", "--json", *command, "--ts-config", "chart.properties")
    settings = json.loads(done.stdout)["settings"]  # so there was no warning either
    return {key: setting["value"] for key, setting in settings.items()}


@needs_helm
def test_helm_finds_no_fault():
    done = helm("lint", "--strict", CHART, values=EVERYTHING)
    assert done.returncode == 0, done.stdout


@needs_helm
def test_the_manuals_values_render():
    [text] = re.findall(r"# mine.yaml\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.S)
    assert "HorizontalPodAutoscaler/torchd" in render(**yaml.safe_load(text))


@needs_helm
def test_manifests_name_this_version(tmp_path):
    version = run_torchd(tmp_path, "--version").stdout.split()[1]
    assert pod_spec(render())["containers"][0]["image"] == f"torchd:{version}"
    runtimes = (ROOT / "deploy/kserve/servingruntime.yaml").read_text()
    assert set(re.findall(r"image: (.*)", runtimes)) == {f"torchd:{version}"}


def test_settings_txt_has_the_servers_keys(tmp_path):
    keys = re.findall(r"^\| `(\w+)` \|", run_torchd(tmp_path, "reference").stdout, re.M)
    listed = (CHART / "settings.txt").read_text().splitlines()[1:]
    assert listed == sorted(set(keys) - set(SET_BY_THE_CHART.split()))


def test_the_schema_has_no_value_that_values_yaml_lacks():
    def compare(schema, values):
        assert schema["properties"].keys() - {"global", "limits", "claims"} == values.keys()
        assert schema["additionalProperties"] is False
        for name, value in values.items():
            if "properties" in schema["properties"][name]:
                compare(schema["properties"][name], value)

    schema = json.loads((CHART / "values.schema.json").read_text())
    compare(schema, yaml.safe_load((CHART / "values.yaml").read_text()))


@needs_helm
@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"replica": 3}, "replica"),
        ({"autoscaling": {"enable": True}}, "enable"),
        ({"resources": {"limit": {"cpu": 1}}}, "limit"),
        ({"settings": {"batchSize": 8}}, "settings.batchSize is misspelt"),
        ({"settings": {"management_address": "http://0.0.0.0:8081"}}, "the chart sets"),
        ({"models": []}, "models is empty"),
        ({"models": ["a.mar,b.mar"]}, "models"),
        ({"models": ["all", "a.mar"]}, "must stand alone"),
        ({"keys": {}}, "either set keys.secretName"),
        ({"keys": {"secretName": "keys", "disabled": True}}, "either set keys.secretName"),
        ({"keys": {"disabled": True}, "management": {"expose": True}}, "needs keys"),
        ({"autoscaling": {"minReplicas": 11}}, "is more than"),
    ],
)
def test_a_mistake_is_refused_by_name(values, words):
    done = helm("template", CHART, values={**LEAST, **values})
    assert done.returncode != 0
    assert words in done.stderr


@needs_helm
@pytest.mark.parametrize("as_torchserve", [False, True])
def test_the_server_reads_settings_as_they_were_given(tmp_path, as_torchserve):
    given = {
        "max_request_size": 104857600,
        "trace_ratio": 0.25,
        "exit_on_load_failure": False,
        "allowed_urls": r"s3://a\.b/.*",
        "system_prompt": "Be brief.\nhost=0.0.0.0 \\ é",
        "models": {"m": {"1.0": {"systemPrompt": '<"a">\n'}}},
    }
    objects = render(settings=given, torchserveDefaults=as_torchserve, grpc={"enabled": True})
    read = read_settings(tmp_path, objects)
    read.update(models=json.loads(read["models"]), trace_ratio=float(read["trace_ratio"]))
    assert {key: read[key] for key in given} == given
    assert (read["host"], read["queue_full_status"]) == ("127.0.0.1", 503 if as_torchserve else 429)
    stopping = read["shutdown_delay"] + read["shutdown_timeout"]
    assert pod_spec(objects)["terminationGracePeriodSeconds"] > stopping


@needs_helm
@pytest.mark.parametrize("expose", [False, True])
def test_a_load_balancer_gets_only_inference(tmp_path, expose):
    objects = render(service={"type": "LoadBalancer"}, management={"expose": expose})
    services = [o["spec"] for o in objects.values() if o["kind"] == "Service"]
    ports = {p["targetPort"]: s.get("type") for s in services for p in s["ports"]}
    inner = ["metrics", "management"] if expose else ["metrics"]
    assert ports == {"http": "LoadBalancer", **dict.fromkeys(inner)}
    address = read_settings(tmp_path, objects)["management_address"]
    assert address == f"http://{'0.0.0.0' if expose else '127.0.0.1'}:8081"


@needs_helm
def test_only_a_change_to_the_pods_replaces_them():
    def template(**values):
        return render(**values)["Deployment/torchd"]["spec"]["template"]

    first = template()
    assert template(replicas=5, autoscaling={"enabled": True}) == first
    assert template(settings={"batch_size": 2}) != first
    assert template(models=["n.mar"]) != first
