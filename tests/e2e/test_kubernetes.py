"""A real API server takes the chart and the ServingRuntimes.

No package has the definitions of ServiceMonitor, ScaledObject and ServingRuntime, so these are
stand-ins. The first two take any field. The last is made from the models of the `kserve` package.
"""

import json
import subprocess

import pytest
from harness import python_of
from harness.kubernetes import cluster_in
from harness.manifests import CHART, EVERYTHING, KEDA, LEAST, RUNTIMES, helm, serving_runtimes

pytestmark = [pytest.mark.full, pytest.mark.timeout(1800)]

ANY = {"x-kubernetes-preserve-unknown-fields": True}

KSERVES_SCHEMA = """
import json, re
import kserve.models, kubernetes.client

def schema(kind):
    if plain := {"str": "string", "int": "integer", "bool": "boolean"}.get(kind):
        return {"type": plain}
    if inner := re.fullmatch(r"[Ll]ist\\[(.*)\\]", kind):
        return {"type": "array", "items": schema(inner[1])}
    if inner := re.fullmatch(r"[Dd]ict[(\\[]str, (.*)[)\\]]", kind):
        return {"type": "object", "additionalProperties": schema(inner[1])}
    model = getattr(kserve.models, kind, None) or getattr(kubernetes.client, kind, None)
    if not model:
        return {"x-kubernetes-preserve-unknown-fields": True}
    fields = {model.attribute_map[name]: schema(of) for name, of in model.openapi_types.items()}
    return {"type": "object", "properties": fields}

print(json.dumps(schema("V1alpha1ServingRuntimeSpec")))
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with cluster_in(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.define("monitoring.coreos.com/v1", "ServiceMonitor", ANY)
        cluster.define("keda.sh/v1alpha1", "ScaledObject", ANY)
        schema = json.loads(subprocess.check_output([python_of("kserve"), "-c", KSERVES_SCHEMA]))
        cluster.define("serving.kserve.io/v1alpha1", "ServingRuntime", schema)
        yield cluster


@pytest.fixture
def namespace(cluster, tmp_path):
    """The flag for a new one, which admits only pods of the `restricted` standard."""
    name = tmp_path.name.replace("_", "-")
    cluster.kubectl("create", "namespace", name)
    rules = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
    cluster.kubectl("label", "namespace", name, *rules)
    cluster.kubectl("create", "serviceaccount", "default", f"--namespace={name}")
    return f"--namespace={name}"


def pod(spec):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": spec}


def test_the_chart_installs_and_upgrades(cluster, namespace):
    def install(values):
        options = [namespace, "--kubeconfig", cluster.config]
        done = helm("upgrade", "--install", "m", CHART, *options, values=values)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        kinds = "deployments,services,configmaps,hpa,pdb,servicemonitors,scaledobjects"
        found = cluster.get(kinds, namespace, "--selector=app.kubernetes.io/instance=m")["items"]
        return {f"{o['kind']}/{o['metadata']['name']}".replace("m-torchd", ""): o for o in found}

    least = install(LEAST)
    always = {"Deployment/", "Service/", "Service/-metrics", "ConfigMap/", "PodDisruptionBudget/"}
    assert least.keys() == always
    spec = least["Deployment/"]["spec"]["template"]["spec"]
    cluster.kubectl("create", "--filename=-", namespace, document=pod(spec))

    most = install(EVERYTHING)
    more = {"Service/-management", "ConfigMap/-dashboard", "ServiceMonitor/"}
    assert most.keys() == always | more | {"HorizontalPodAutoscaler/"}
    dashboard = most["ConfigMap/-dashboard"]["data"]["torchd.json"]
    assert json.loads(dashboard) == json.loads((CHART / "dashboard.json").read_text())

    monitor = most["ServiceMonitor/"]["spec"]
    selector = ",".join(f"{k}={v}" for k, v in monitor["selector"]["matchLabels"].items())
    [service] = cluster.get("services", namespace, f"--selector={selector}")["items"]
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]

    template = most["Deployment/"]["spec"]["template"]
    names = {port["name"] for port in template["spec"]["containers"][0]["ports"]}
    for service in (o["spec"] for o in most.values() if o["kind"] == "Service"):
        assert service["selector"].items() <= template["metadata"]["labels"].items()
        assert {port["targetPort"] for port in service["ports"]} <= names

    assert install({**LEAST, "autoscaling": KEDA}).keys() == always | {"ScaledObject/"}


def test_the_api_server_knows_every_field_of_the_chart(cluster, namespace):
    rendered = helm("template", CHART, values=EVERYTHING).stdout
    path = cluster.config.with_name("rendered.yaml")
    path.write_text(rendered)
    cluster.kubectl("apply", "--validate=strict", f"--filename={path}", namespace)


def test_serving_runtimes_apply_and_make_restricted_pods(cluster, namespace):
    cluster.kubectl("apply", "--validate=strict", f"--filename={RUNTIMES}", namespace)
    try_out = ["create", "--dry-run=server", "--validate=strict", "--filename=-", namespace]
    for runtime in serving_runtimes():
        spec = {key: runtime["spec"][key] for key in ("containers", "volumes")}
        cluster.kubectl(*try_out, document=pod(spec))

    # Both checks do refuse.
    runtime["spec"]["supportedModelFormats"][0]["autoselect"] = True
    assert "unknown field" in cluster.run(*try_out, document=runtime).stderr
    del spec["containers"][0]["securityContext"]["capabilities"]
    assert "violates PodSecurity" in cluster.run(*try_out, document=pod(spec)).stderr
