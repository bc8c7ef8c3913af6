"""What is done to the server's workers and models meanwhile, and when."""

import collections
import contextlib
import os
import signal
import time
from dataclasses import dataclass

import psutil
from harness import wait_until

from soak import models
from soak.models import CRASH, FLEETING, HANG, RESPONSE_TIMEOUT_S, Model, archive_of

# For a signal to reach a process that is running on another core.
SIGNAL_DELAY_S = 0.01


@dataclass(frozen=True)
class Blow:
    """A signal that may have ended a process, which `Records` knows by this name."""

    model: Model
    process: str
    from_s: float
    until_s: float


@dataclass(frozen=True)
class Outage:
    """From before a model was taken away until after it was back."""

    model: Model
    from_s: float
    until_s: float


class Faults:
    def __init__(self, server, records, orders, rng):
        self.server, self.records, self.orders, self.rng = server, records, orders, rng
        self.blows, self.outages, self.done = [], [], collections.Counter()
        self.stopped = []  # descriptors of processes
        self.stalled_until_s = dict.fromkeys(models.TROUBLED, 0)
        self.version = "1"
        self.repertoire = [
            (self.kill, "workers killed", 4),
            (self.crash, "workers ordered to crash", 2),
            (self.hang, "workers ordered to hang", 1),
            (self.stop, "workers stopped", 1),
            (self.stop_briefly, "workers stopped and continued", 2),
            (self.scale, "models scaled", 3),
            (self.replace, "models replaced", 1),
            (self.roll_out, "versions rolled out", 1),
            (self.scale_to_zero, "models scaled to zero", 1),
            (self.unregister, "models unregistered", 1),
        ]

    def round(self):
        """Every kind of fault, in a random order."""
        acts = [(act, name) for act, name, count in self.repertoire for _ in range(count)]
        self.rng.shuffle(acts)
        for act, name in acts:
            act()
            self.done[name] += 1
            time.sleep(self.rng.uniform(0, 0.25))

    def settle(self):
        """Brings every model back to the workers that it had at the start."""
        self.orders.clear()
        for process in self.stopped:
            self.send(process, signal.SIGCONT)
            os.close(process)
        self.stopped.clear()
        for model in models.TROUBLED:
            self.scale_to(model, model.workers)
            self.wait_for_workers(model)

    def wait_for_workers(self, model):
        def settled():
            workers = self.server.describe(model.name)["workers"]
            return [worker["status"] for worker in workers] == ["READY"] * model.workers

        wait_until(settled, f"the workers of {model.name}")

    def manage(self, method, path):
        reply = self.server.manage(method, path)
        assert reply.status == 200, f"{method} {path}: {reply.status} {reply.text}"

    def choose(self, stalls=False):
        """One with no stalled worker, or all clients would soon be waiting for that model."""

        def free():
            return [m for m, until in self.stalled_until_s.items() if until < time.monotonic()]

        model = self.rng.choice(wait_until(free, "a stall to end"))
        if stalls:
            self.scale_to(model, 2)
            self.stalled_until_s[model] = time.monotonic() + RESPONSE_TIMEOUT_S + 0.2
        return model

    def find_worker(self, model):
        """A descriptor of one of the server's own children, and that process's name."""

        def find():
            with contextlib.suppress(IndexError, ProcessLookupError, psutil.NoSuchProcess):
                pid = self.rng.choice(self.server.worker_pids(model.name))
                process = os.pidfd_open(pid)
                with contextlib.ExitStack() as unless_found:
                    unless_found.callback(os.close, process)
                    if psutil.Process(pid).ppid() == self.server.process.pid:
                        unless_found.pop_all()
                        return process, self.records.process(model, pid)

        return wait_until(find, f"a worker of {model.name}")

    def send(self, process, number):
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(process, number)

    def strike(self, model, number):
        process, name = self.find_worker(model)
        from_s = time.monotonic()
        self.send(process, number)
        self.blows.append(Blow(model, name, from_s, time.monotonic() + SIGNAL_DELAY_S))
        return process

    def kill(self):
        os.close(self.strike(self.choose(), signal.SIGKILL))

    def stop(self):
        self.stopped.append(self.strike(self.choose(stalls=True), signal.SIGSTOP))

    def stop_briefly(self):
        process = self.strike(self.choose(), signal.SIGSTOP)
        time.sleep(self.rng.uniform(0.005, 0.1))
        self.send(process, signal.SIGCONT)
        os.close(process)
        # It excuses no failure, unless this machine was so slow that the stop was not brief.
        if time.monotonic() - self.blows[-1].from_s < RESPONSE_TIMEOUT_S / 2:
            self.blows.pop()

    def order(self, model, order):
        self.orders[model] = order
        wait_until(lambda: model not in self.orders, f"a request to {model.name}")

    def crash(self):
        self.order(self.choose(), CRASH)

    def hang(self):
        self.order(self.choose(stalls=True), HANG)

    def scale_to(self, model, workers):
        self.manage("PUT", f"/models/{model.name}?min_worker={workers}&synchronous=true")

    def scale(self):
        self.scale_to(self.choose(), self.rng.randint(1, 3))

    def replace(self):
        self.manage("POST", f"/models?url={archive_of(self.choose())}&replace=true")

    def register_fleeting(self):
        self.manage("POST", f"/models?url={archive_of(FLEETING, self.version)}")

    def roll_out(self):
        old, self.version = self.version, "2" if self.version == "1" else "1"
        self.register_fleeting()
        self.manage("PUT", f"/models/{FLEETING.name}/{self.version}/set-default")
        self.manage("DELETE", f"/models/{FLEETING.name}/{old}")

    @contextlib.contextmanager
    def outage(self):
        from_s = time.monotonic()
        yield
        self.outages.append(Outage(FLEETING, from_s, time.monotonic()))

    def scale_to_zero(self):
        with self.outage():
            self.scale_to(FLEETING, 0)
            time.sleep(0.1)
            self.scale_to(FLEETING, FLEETING.workers)

    def unregister(self):
        with self.outage():
            self.manage("DELETE", f"/models/{FLEETING.name}/{self.version}")
            time.sleep(0.1)
            self.register_fleeting()
