"""A real kube-apiserver with etcd, on loopback. It has no nodes and no controllers."""

import contextlib
import json
import secrets
import subprocess

from bench import ports
from bench.processes import Command, ProcessTree
from bench.programs import conda_program
from harness.client import wait_until


class Cluster:
    def __init__(self, config):
        self.config = config

    def run(self, *args, document=None):
        kubectl = [conda_program("kubernetes-client", "kubectl"), "--kubeconfig", self.config]
        return subprocess.run(
            [*kubectl, "--cache-dir", self.config.parent / "cache", *args],
            input=document and json.dumps(document),
            capture_output=True,
            text=True,
            timeout=120,
        )

    def kubectl(self, *args, document=None):
        """It must succeed, and with no warning."""
        done = self.run(*args, document=document)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        return done.stdout

    def get(self, *args):
        return json.loads(self.kubectl("get", *args, "--output=json"))

    def define(self, api_version, kind, spec_schema):
        group, version = api_version.split("/")
        plural = f"{kind.lower()}s"
        schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec_schema}}}
        definition = {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}"},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
            },
        }
        self.kubectl("create", "--filename=-", document=definition)
        wait_until(lambda: self.run("get", plural).returncode == 0, plural, timeout=60)


@contextlib.contextmanager
def cluster_in(folder):
    port, token = ports.free_ports(3), secrets.token_hex()
    store, peer = (f"http://127.0.0.1:{port + i}" for i in (1, 2))
    (folder / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", folder / "accounts.key"], check=True)
    etcd = f"""--data-dir=data --listen-client-urls={store} --advertise-client-urls={store}
        --listen-peer-urls={peer} --initial-advertise-peer-urls={peer}
        --initial-cluster=default={peer}"""
    api = f"""--etcd-servers={store} --bind-address=127.0.0.1 --secure-port={port} --cert-dir=.
        --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --authorization-mode=RBAC
        --service-cluster-ip-range=10.96.0.0/24 --token-auth-file=../tokens.csv
        --service-account-issuer=test --service-account-key-file=../accounts.key
        --service-account-signing-key-file=../accounts.key"""
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "api/apiserver.crt"}
    config = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    cluster = Cluster(folder / "kubeconfig")
    cluster.config.write_text(json.dumps(config))
    cluster.config.chmod(0o600)
    etcd = Command([conda_program("etcd", "etcd"), *etcd.split()])
    api = Command([conda_program("kubernetes-server", "kube-apiserver"), *api.split()])
    with ProcessTree(etcd, folder / "etcd", 1), ProcessTree(api, folder / "api", 1) as apiserver:

        def is_ready():
            assert not apiserver.has_exited(), apiserver.log_tail()
            return cluster.run("get", "--raw=/readyz").returncode == 0

        wait_until(is_ready, "kube-apiserver", timeout=180)
        yield cluster
