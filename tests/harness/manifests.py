"""What is in deploy/, as a cluster would get it."""

import functools
import json
import shutil
import subprocess

import yaml

from bench.programs import conda_program
from harness.files import ROOT

CHART = ROOT / "deploy/helm/torchd"
RUNTIMES = ROOT / "deploy/kserve/servingruntime.yaml"
LEAST = {"models": ["m.mar"], "keys": {"secretName": "keys"}}
EVERYTHING = {
    **LEAST,
    "image": {"repository": "team/torchd", "tag": "1", "pullSecrets": [{"name": "pull"}]},
    "store": {"volume": {"persistentVolumeClaim": {"claimName": "models"}}, "subPath": "live"},
    "s3": {"secretName": "s3", "region": "eu-west-1", "endpoint": "http://127.0.0.1:8333"},
    "settings": {"batch_size": 8},
    "service": {"type": "LoadBalancer", "annotations": {"a": "b"}},
    "grpc": {"enabled": True},
    "management": {"expose": True},
    "rollout": {"maxSurge": 0, "maxUnavailable": "25%"},
    "autoscaling": {"enabled": True},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "dashboard": {"enabled": True},
    "resources": {"limits": {"nvidia.com/gpu": 1}},
    "env": [{"name": "A", "value": "1"}],
    "volumes": [{"name": "more", "emptyDir": {}}],
    "volumeMounts": [{"name": "more", "mountPath": "/more"}],
    "podAnnotations": {"a": "b"},
    "podLabels": {"team": "vision"},
    "serviceAccountName": "models",
    "priorityClassName": "high",
    "runtimeClassName": "nvidia",
    "nodeSelector": {"gpu": "true"},
    "tolerations": [{"key": "gpu", "operator": "Exists"}],
    "affinity": {"nodeAffinity": {}},
    "topologySpreadConstraints": [
        {
            "topologyKey": "zone",
            "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {},
        }
    ],
}
KEDA = {"enabled": True, "keda": {"prometheusAddress": "http://127.0.0.1:9090"}}


@functools.cache
def find_helm():
    return shutil.which("helm") or conda_program("kubernetes-helm", "helm")


def helm(*args, values):
    command = [find_helm(), *args, "--values", "-"]
    return subprocess.run(
        command, input=json.dumps(values), capture_output=True, text=True, timeout=120
    )


def render(**values):
    """{"Kind/name": object} of the release `torchd` in the namespace `models`."""
    done = helm("template", "torchd", CHART, "--namespace", "models", values={**LEAST, **values})
    assert done.returncode == 0, done.stderr
    objects = filter(None, yaml.safe_load_all(done.stdout))
    return {f"{o['kind']}/{o['metadata']['name']}": o for o in objects}


def pod_spec(objects):
    return objects["Deployment/torchd"]["spec"]["template"]["spec"]


def serving_runtimes():
    return list(yaml.safe_load_all(RUNTIMES.read_text()))
