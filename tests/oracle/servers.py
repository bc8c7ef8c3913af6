"""TorchServe and torchd, started by the same command line."""

import contextlib
import json
import os
import ssl

from harness import Server, python_of, wait_until
from harness.keys import make_identity

from bench import torchserve
from bench.ports import free_ports
from bench.processes import ProcessTree
from oracle import calls
from oracle.setups import OPEN, key


class Side:
    """One server of a pair."""

    def __init__(self, setup, folder, store, pem):
        folder.mkdir()
        self.setup, self.folder, self.port = setup, folder, free_ports(torchserve.PORT_COUNT)
        settings = {k: str(v).format(port=self.port, pem=pem) for k, v in setup.settings.items()}
        args = torchserve.start_args(folder, self.port, store, settings)
        self.args = [arg for arg in args if arg not in OPEN]
        self.args += [*setup.flags, "--models", *setup.models]
        secure = "certificate_file" in settings
        self.tls = ssl.create_default_context(cafile=pem / "a.crt") if secure else None
        self.keys = {"management": "none"}

    def read_keys(self):
        with contextlib.suppress(FileNotFoundError, ValueError):
            for name, entry in json.loads((self.folder / "key_file.json").read_text()).items():
                if self.keys.get(name) != entry["key"]:
                    self.keys.update({f"former_{name}": self.keys.get(name), name: entry["key"]})

    def ask(self, call):
        self.read_keys()
        shared = self.setup.shared and call.role == calls.MANAGEMENT
        secure = call.role == calls.INFERENCE and not call.verbatim
        port = self.port + (0 if shared else call.role)
        return calls.ask(port, call, self.keys, self.tls if secure else None)

    def manage(self, line):
        answer = self.ask(calls.manage(line, headers=key("management")))
        assert answer.status == 200, answer
        return answer.body

    def registered(self):
        return {model["modelName"] for model in self.manage("GET /models")["models"]}

    def wait_for_start_up_models(self):
        # TorchServe has no /all on a shared port.
        rest = "" if self.setup.shared else "/all"

        def ready():
            with contextlib.suppress(ConnectionError):
                # A port can take connections before the key file has been written.
                if self.ask(calls.manage("GET /models", headers=key("management"))).status != 200:
                    return False
                versions = [
                    v for m in self.registered() for v in self.manage(f"GET /models/{m}{rest}")
                ]
                states = [worker["status"] for v in versions for worker in v["workers"]]
                return states == ["READY"] * len(self.setup.models)

        wait_until(ready, "the start-up models", timeout=200)

    def unregister(self, model):
        default = self.manage(f"GET /models/{model}")[0]["modelVersion"]
        versions = [version["modelVersion"] for version in self.manage(f"GET /models/{model}/all")]
        for version in sorted(versions, key=lambda version: version == default):
            self.manage(f"DELETE /models/{model}/{version}")


def _path_with_torchrun(folder):
    """TorchServe's environment only borrows torch, and so lacks its commands."""
    script = folder / "torchrun"
    script.write_text(f'#!/bin/sh\nexec {python_of("torchserve")} -m torch.distributed.run "$@"\n')
    script.chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


@contextlib.contextmanager
def running_pair(setup, folder, store):
    """Yields TorchServe's Side and torchd's."""
    make_identity(folder, kind="rsa:2048")
    theirs = Side(setup, folder / "torchserve", store, folder)
    command = torchserve.quiet_command(theirs.folder, theirs.args, _path_with_torchrun(folder))
    with ProcessTree(command, theirs.folder):
        theirs.wait_for_start_up_models()
        ours = Side(setup, folder / "torchd", store, folder)
        torchd = Server(
            ours.folder, ours.args, ours.port, {"TORCHD_PYTHON": python_of(setup.python)}
        )
        try:
            ours.wait_for_start_up_models()
            yield theirs, ours
        finally:
            torchd.stop()
