"""The pods of the chart and of the ServingRuntimes, run as they are written."""

import contextlib

import pytest
from harness import wait_until, write_mar
from harness.isolation import isolated
from harness.manifests import find_helm, pod_spec, render, serving_runtimes
from harness.pods import NODE, Pod, fetch_programs
from harness.puppet import SOURCE
from harness.rollout import Balancer, Traffic, find_nginx
from harness.seaweedfs import KEYS, find_weed, put_object, s3_server
from native.models import DOUBLE, write_onnx
from test_kserve import HANDLER, write_layout

pytestmark = [pytest.mark.full, pytest.mark.timeout(1200)]

SECRET = {"inference-key": "inference-0123456789abc", "management-key": "management-0123456789abc"}
INFERENCE, MANAGEMENT = ({"Authorization": f"Bearer {key}"} for key in SECRET.values())

ECHO = """
    import os, time
    def handle(data, context):
        time.sleep(0.01)  # so that every replica has requests under way when it is told to end
        secret = os.environ.get("AWS_SECRET_ACCESS_KEY")
        return data and [{"echo": row["body"], "release": %d, "secret": secret} for row in data]
"""


@pytest.fixture(autouse=True)
def programs():
    for fetch in (fetch_programs, find_helm, find_nginx, find_weed):
        fetch()


def pod_of(folder, objects, **sources):
    config = objects["ConfigMap/torchd"]["data"]
    return Pod(folder, pod_spec(objects), {"keys": SECRET, "torchd": config, **sources})


def roll(folder, **values):
    """Replaces three replicas one by one, under load, as a Deployment does. Returns the traffic."""
    with contextlib.ExitStack() as stack:
        s3 = stack.enter_context(s3_server(folder / "weed", host="0.0.0.0"))

        def release(number):
            archive = write_mar(folder / "m.mar", ECHO % number).read_bytes()
            assert put_object(s3, f"/models/m-{number}.mar", archive).status == 200
            return render(
                models=[f"s3://models/m-{number}.mar"],
                s3={"secretName": "s3", "endpoint": f"http://{NODE}:{s3}"},
                settings={"batch_size": 4},
                **values,
            )

        def start(objects):
            pod = stack.enter_context(pod_of(folder, objects, s3=KEYS))
            pod.wait_to_pass("startup")
            pod.wait_to_pass("readiness")
            return pod

        first, second = release(1), release(2)
        olds = [start(first) for _ in range(3)]
        balancer = stack.enter_context(Balancer(folder / "nginx", [pod.address for pod in olds]))
        with Traffic(balancer, INFERENCE) as traffic:
            for old in olds:
                balancer.route([*balancer.addresses, start(second).address])
                traffic.wait_for_more(300)
                # Kubernetes sends the signal at once, and the balancers hear of it later.
                old.first_process.terminate()
                wait_until(lambda old=old: not old.passes("readiness"), "the pod to be unready")
                traffic.wait_for_more(100)
                balancer.route([a for a in balancer.addresses if a != old.address])
                grace = pod_spec(first)["terminationGracePeriodSeconds"]
                assert old.process.wait(grace) == 0, old.log
                traffic.wait_for_more(100)
        print("Outcomes:", dict(traffic.outcomes))
        assert traffic.last_outcomes == {"release 2"}
        return traffic


@isolated()
def test_a_rolling_restart_under_load_fails_no_request(tmp_path):
    outcomes = roll(tmp_path).outcomes
    assert {outcome for _, outcome in outcomes} == {"release 1", "release 2"}, outcomes
    assert {way for way, _ in outcomes} == {"nginx", "service"}


@isolated()
def test_the_same_restart_with_no_delay_does_fail_requests(tmp_path):
    """So nothing between the clients and the pods hides a failure."""
    outcomes = roll(tmp_path, shutdown={"delaySeconds": 0}).outcomes
    failed = {way for way, outcome in outcomes if not outcome.startswith("release")}
    assert failed == {"nginx", "service"}, outcomes


@pytest.mark.parametrize("as_torchserve", [False, True])
@pytest.mark.parametrize("expose", [False, True])
@isolated()
def test_a_pod_serves_its_volume_to_those_with_keys(tmp_path, as_torchserve, expose):
    write_mar(tmp_path / "claim/live/m.mar", ECHO % 1)
    objects = render(
        models=["all"],
        store={"volume": {"persistentVolumeClaim": {"claimName": "claim"}}, "subPath": "live"},
        torchserveDefaults=as_torchserve,
        management={"expose": expose},
        grpc={"enabled": True},
    )
    with pod_of(tmp_path, objects, claim=tmp_path / "claim") as pod:
        pod.wait_to_pass("startup")
        assert pod.passes("liveness")
        assert pod.call(8080, "POST", "/predictions/m", json=1).status in (400, 401)
        assert pod.call(8080, "POST", "/predictions/m", json=1, headers=INFERENCE).status == 200
        assert "torchd_queue_depth" in pod.call(pod.port("metrics"), "GET", "/metrics").text
        assert pod.call_on_loopback(8081, "/models") in (400, 401)
        key = f"Authorization: {MANAGEMENT['Authorization']}"
        assert pod.call_on_loopback(8081, "/models", "-H", key) == 200
        assert pod.open_ports() == {port["containerPort"] for port in pod.spec["ports"]}
        assert (8081 in pod.open_ports()) == expose
        assert "WARN" not in pod.log


@isolated()
def test_probes_tell_a_slow_load_from_a_model_that_is_given_up(tmp_path):
    control = tmp_path / "control"
    control.mkdir()
    write_mar(tmp_path / "claim/m.mar", SOURCE.format(folder="/control"))
    objects = render(
        store={"volume": {"persistentVolumeClaim": {"claimName": "claim"}}},
        volumes=[{"name": "control", "persistentVolumeClaim": {"claimName": "control"}}],
        volumeMounts=[{"name": "control", "mountPath": "/control"}],
        settings={"max_retry_timeout": 1},
    )
    sources = {"claim": tmp_path / "claim", "control": control}
    (control / "hold-load").touch()
    with pod_of(tmp_path, objects, **sources) as pod:
        pod.wait_to_pass("liveness")
        assert not pod.passes("startup") and not pod.passes("readiness")
        (control / "load").touch()
        pod.wait_to_pass("startup")
        (control / "broken").touch()
        pod.call(8080, "POST", "/predictions/m", json={"exit": 1}, headers=INFERENCE)
        wait_until(lambda: not pod.passes("liveness"), "the model to be given up")
        assert not pod.passes("readiness") and pod.process.poll() is None
    with pod_of(tmp_path, objects, **sources) as again:
        assert again.process.wait(60) == 1
        assert "the weights are missing" in again.log


@pytest.mark.parametrize("layout", ["onnx", "archive", "torchserve"])
@pytest.mark.parametrize("protocol", ["v1", "v2"])
@isolated("onnx")
def test_a_serving_runtime_serves_mnt_models(tmp_path, protocol, layout):
    models = tmp_path / "models"
    models.mkdir()
    if layout == "onnx":
        write_onnx(models / "model.onnx", DOUBLE)
    elif layout == "archive":
        write_mar(models / "model.mar", HANDLER)
    else:
        write_layout(models)
    # What KServe's controller adds.
    [spec] = [r["spec"] for r in serving_runtimes() if protocol in r["spec"]["protocolVersions"]]
    [container] = spec["containers"]
    container["args"] = [arg.replace("{{.Name}}", "twice") for arg in container["args"]]
    container["volumeMounts"] += [{"name": "models", "mountPath": "/mnt/models", "readOnly": True}]
    spec["volumes"] += [{"name": "models", "persistentVolumeClaim": {"claimName": "models"}}]

    with Pod(tmp_path, spec, {"models": models}) as pod:
        pod.wait_to_pass("readiness")
        if protocol == "v1":
            instance = [1, 2, 3] if layout == "onnx" else {"data": [1, 2, 3]}
            reply = pod.call(
                8080, "POST", "/v1/models/twice:predict", json={"instances": [instance]}
            )
            assert reply.json() == {"predictions": [[2, 4, 6]]}
        else:
            shape = [1, 3] if layout == "onnx" else [3]
            tensor = {"name": "x", "shape": shape, "datatype": "FP32", "data": [1, 2, 3]}
            reply = pod.call(8080, "POST", "/v2/models/twice/infer", json={"inputs": [tensor]})
            assert reply.json()["outputs"][0]["data"] == [2, 4, 6]
        port, path = (spec["annotations"][f"prometheus.kserve.io/{k}"] for k in ("port", "path"))
        assert "torchd_requests_total" in pod.call(int(port), "GET", path).text
        management = {8085} if layout == "torchserve" else set()  # where its properties put it
        assert pod.open_ports() == {8080, 8081, 8082} | management
        pod.first_process.terminate()
        assert pod.process.wait(30) == 0
