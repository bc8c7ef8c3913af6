"""Builds the Dockerfile and runs the result, with no engine and no registry. It needs root."""

import contextlib
import json
import os
import subprocess

import psutil

from bench.processes import Command, ProcessTree
from harness.files import ROOT
from harness.pods import find_bwrap


class Images:
    """A store of images in `folder`."""

    def __init__(self, folder):
        self.folder = folder

    def buildah(self, *args):
        store = [f"--root={self.folder}/storage", f"--runroot={self.folder}/runroot"]
        env = {**os.environ, "BUILDAH_ISOLATION": "chroot", "TMPDIR": str(self.folder)}
        command = ["buildah", *store, "--storage-driver=overlay", *args]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout.strip()

    def make_base(self, name):
        """As debian:12-slim, and with this machine's own certificate authorities."""
        tar, authorities = self.folder / "base.tar", "/usr/local/share/ca-certificates"
        slim = ["path-exclude=/usr/share/doc/*", "path-include=/usr/share/doc/*/copyright"]
        options = ["--quiet", "--variant=minbase", *(f"--dpkgopt={rule}" for rule in slim)]
        subprocess.run(["mmdebstrap", *options, "bookworm", tar], check=True)
        draft = self.buildah("from", "scratch")
        self.buildah("add", draft, tar, "/")
        self.buildah("copy", draft, authorities, authorities)
        self.buildah("config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin", draft)
        self.buildah("commit", "--rm", draft, name)

    def build(self, name, **arguments):
        options = [f"--build-arg={key}={value}" for key, value in arguments.items()]
        self.buildah("build", "--layers", "--pull-never", *options, f"--tag={name}", ROOT)

    def config(self, name):
        return json.loads(self.buildah("inspect", "--type=image", name))["OCIv1"]["config"]

    @contextlib.contextmanager
    def run(self, name, args, mounts):
        """As `docker run --read-only --network none`. `mounts` is {inside: outside}, read-only."""
        config, draft = self.config(name), self.buildah("from", "--pull-never", name)
        root = self.buildah("mount", draft)
        bwrap = [find_bwrap(), "--ro-bind", root, "/", "--proc", "/proc", "--dev", "/dev"]
        bwrap += ["--unshare-net", "--unshare-pid", "--as-pid-1", "--chdir", config["WorkingDir"]]
        for volume in config["Volumes"]:
            bwrap += ["--bind", root + volume, volume]
        for inside, outside in mounts.items():
            bwrap += ["--ro-bind", outside, inside]
        user, group = config["User"].split(":")
        setpriv = ["/usr/bin/setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups"]
        env = ["/usr/bin/env", "--ignore-environment", *config["Env"]]
        command = [*bwrap, *setpriv, *env, *config["Entrypoint"], *(args or config["Cmd"])]
        try:
            with Running(Command(command), self.folder / "run", grace_s=1) as running:
                try:
                    yield running
                finally:
                    print(running.log_tail())
        finally:
            self.buildah("rm", draft)


class Running(ProcessTree):
    @property
    def first_process(self):
        [first] = psutil.Process(self.pid).children()
        return first

    def curl(self, *args):
        inside = ["nsenter", "--net", f"--target={self.first_process.pid}"]
        curl = ["curl", "--silent", "--show-error", "--fail-with-body", "--noproxy", "*", *args]
        return subprocess.check_output([*inside, *curl], text=True, timeout=60)
