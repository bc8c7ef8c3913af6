"""Stands in for a container runtime and a kubelet. For isolated tests only.

A container has namespaces and an address of its own, the user 1000, no capabilities and a read-only
root, and its command is its first process. Its image is this machine's programs, with the build in
/home/venv and the Dockerfile's variables.
"""

import contextlib
import http.client
import itertools
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from bench.programs import conda_program
from harness.client import request, wait_until
from harness.files import ROOT, environment, python_of
from harness.sanitizers import SANITIZER_REPORT
from harness.server import BUILD

HOME = "/home/model-server"
NODE = "10.0.0.1"  # where containers reach the test's own servers
SYSTEM = ("usr", "bin", "sbin", "lib", "lib64", "etc", "opt", "sys")
_numbers = itertools.count(2)


def find_bwrap():
    return conda_program("bubblewrap", "bwrap")


def fetch_programs():
    """For a fixture, which runs outside too: nothing can be downloaded inside."""
    subprocess.run([ROOT / "scripts/deps.sh", "curl", "ip"], check=True)
    find_bwrap()


def _connect(network, address):
    """Makes a network namespace at that path, joined to the test's."""
    link, inside = f"pod{address.rpartition('.')[2]}", f"nsenter --net={network}"
    network.touch()
    script = f"""
        unshare --net={network} true
        ip link add {link} type veth peer name eth0 netns {network}
        ip address add {NODE} peer {address} dev {link}
        ip link set {link} up
        {inside} ip address add {address} peer {NODE} dev eth0
        {inside} ip link set eth0 up
        {inside} ip link set lo up
    """
    subprocess.run(["sh", "-ec", script], check=True)


def _root(mounts):
    args = ["--proc", "/proc", "--dev", "/dev", "--dir", "/tmp", "--dir", f"{HOME}/model-store"]
    for name in SYSTEM:
        args += ["--ro-bind-try", f"/{name}", f"/{name}"]
    args += ["--symlink", BUILD / "bin", "/home/venv/bin"]
    args += ["--ro-bind", ROOT / "deploy/docker/config.properties", f"{HOME}/config.properties"]
    for target, (source, read_only) in mounts.items():
        args += ["--ro-bind" if read_only else "--bind", source, target]
    # Last, as a checkout may lie under a mount.
    for path in (ROOT, BUILD, environment("bare").parent, sys.base_prefix):
        args += ["--ro-bind", path, path]
    return [*args, "--remount-ro", "/"]


class Container:
    """`mounts` is {path inside: (path outside, whether read-only)}."""

    def __init__(self, folder, command, mounts, env=None, workdir=HOME):
        number = next(_numbers)
        self.address = f"10.0.0.{number}"
        self._log = folder / f"container-{number}.log"
        self._network = folder / f"container-{number}.net"
        _connect(self._network, self.address)
        image = re.findall(r"^ENV (PATH|HOME|TEMP)=(.*)", (ROOT / "Dockerfile").read_text(), re.M)
        confined = "--unshare-user --uid 1000 --gid 1000 --unshare-pid --as-pid-1 --die-with-parent"
        bwrap = [find_bwrap(), *confined.split(), *_root(mounts), "--chdir", workdir]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                ["nsenter", f"--net={self._network}", *bwrap, "--", *command],
                env={**dict(image), "TORCHD_PYTHON": str(python_of("bare")), **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        print(self.log[-5000:])
        assert not SANITIZER_REPORT.search(self.log)

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def wait_log(self, text):
        wait_until(lambda: text in self.log, f"{text!r} in the log")

    @property
    def first_process(self):
        [first] = psutil.Process(self.process.pid).children()
        return first

    def call(self, port, method, path, body=None, **options):
        return request(port, method, path, body, host=self.address, **options)

    def call_on_loopback(self, port, path, *curl_args):
        """As `kubectl port-forward` would. Returns the status."""
        curl = ["curl", "-so", "/dev/null", "-w", "%{http_code}", f"127.0.0.1:{port}{path}"]
        command = ["nsenter", f"--net={self._network}", *curl, *curl_args]
        return int(subprocess.run(command, capture_output=True, timeout=30).stdout)

    def open_ports(self):
        """Those that listen beyond loopback."""
        ss = ["nsenter", f"--net={self._network}", "ss", "--listening", "--tcp", "-nH"]
        addresses = [line.split()[3] for line in subprocess.check_output(ss).splitlines()]
        return {int(a.rpartition(b":")[2]) for a in addresses if not a.startswith(b"127.")}

    def answers(self, port, path):
        with contextlib.suppress(ConnectionError, http.client.HTTPException):
            return self.call(port, "GET", path).status == 200
        return False

    def wait_for(self, port=8080, path="/v2/health/ready"):
        def is_up():
            assert self.process.poll() is None, f"the container exited:\n{self.log}"
            return self.answers(port, path)

        wait_until(is_up, path, timeout=60)


class Pod(Container):
    """Runs the only container of `spec`.

    `sources` has each Secret and ConfigMap as a dict, and each claim as a folder, by name.
    """

    def __init__(self, folder, spec, sources):
        [self.spec] = spec["containers"]
        volumes = {v["name"]: self._volume(folder, v, sources) for v in spec["volumes"]}
        mounts = {
            m["mountPath"]: (volumes[m["name"]] / m.get("subPath", ""), m.get("readOnly"))
            for m in self.spec["volumeMounts"]
        }
        env = {}
        for variable in self.spec["env"]:
            secret = variable.get("valueFrom", {}).get("secretKeyRef")
            if not secret:
                env[variable["name"]] = variable["value"]
            elif secret["key"] in sources[secret["name"]] or not secret.get("optional"):
                env[variable["name"]] = sources[secret["name"]][secret["key"]]
        super().__init__(folder, [*self.spec["command"], *self.spec["args"]], mounts, env)

    @staticmethod
    def _volume(folder, volume, sources):
        if claim := volume.get("persistentVolumeClaim"):
            return sources[claim["claimName"]]
        made = Path(tempfile.mkdtemp(prefix=volume["name"], dir=folder))
        if "emptyDir" not in volume:
            for name, text in sources[volume["configMap"]["name"]].items():
                (made / name).write_text(text)
        return made

    def port(self, name):
        ports = {p["name"]: p["containerPort"] for p in self.spec.get("ports", [])}
        return ports[name] if isinstance(name, str) else name

    def _probe(self, kind):
        get = self.spec[f"{kind}Probe"]["httpGet"]
        return self.port(get["port"]), get["path"]

    def passes(self, kind):
        return self.answers(*self._probe(kind))

    def wait_to_pass(self, kind):
        self.wait_for(*self._probe(kind))
