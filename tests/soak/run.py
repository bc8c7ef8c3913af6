"""One soak: a warm-up, the run proper, and the audit."""

import asyncio
import collections
import random
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
from harness import Server, free_ports, wait_until
from harness.puppet import metric
from prometheus_client.parser import text_string_to_metric_families

from soak import audit, models
from soak.faults import Faults
from soak.ledger import Fate, Ledger
from soak.traffic import Traffic

WARM_UP_SHARE = 0.1
# A round of faults is never cut short, so a run sends somewhat more than it is asked to.
SPARE_REQUESTS = 5_000_000
PROGRESS_EVERY_S = 10
PROPERTIES = "grpc_inference_max_connection_age_ms=2500\n"


@dataclass
class Outcome:
    ledger: Ledger
    seconds: float
    made: collections.Counter
    faults: collections.Counter
    explained: collections.Counter
    before: dict
    after: dict
    problems: list


def _status_kb(pid, *fields):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(fields))


def _footprint(server, with_memory):
    def quiet():
        # The one connection is the one that asks.
        return metric(server, "torchd_connections") == 1 and not (
            metric(server, "torchd_buffered_bytes") or metric(server, "torchd_queue_depth")
        )

    wait_until(quiet, "the server to hold nothing for its clients")
    own = psutil.Process(server.process.pid)
    calm = {model.name: server.worker_pids(model.name)[0] for model in models.CALM}
    # The server gives memory back after some quiet seconds, which asking would disturb.
    time.sleep(5 if with_memory else 0.3)
    found = {
        "server, descriptors": own.num_fds(),
        "server, child processes": len(own.children()),
        "unpacked folders": len(list((server.folder / "tmp").iterdir())),
        **{f"worker of {n}, descriptors": psutil.Process(pid).num_fds() for n, pid in calm.items()},
    }
    if with_memory:
        # Shared memory is left out. A worker's has a fixed size and goes with it, so how
        # much is resident tells only that worker's age. And the soak's own records lie there.
        found["server, resident kB"] = _status_kb(own.pid, "RssAnon", "RssFile")
        workers_kb = sum(_status_kb(pid, "RssAnon") for pid in calm.values())
        found["with its two oldest workers' own, kB"] = found["server, resident kB"] + workers_kb
    return found


def _counted(server):
    counted = collections.defaultdict(dict)
    for family in text_string_to_metric_families(server.metrics()):
        if family.name in ("torchd_requests", "torchd_workflow_requests"):
            for sample in family.samples:
                name = sample.labels.get("model") or sample.labels["workflow"]
                counted[name][sample.labels["outcome"]] = sample.value
    # Its series went each time that it did.
    lasting = [model for model in (*models.MODELS, models.FLOW) if model is not models.FLEETING]
    return {model.name: counted[model.name] for model in lasting}


class Soak:
    def __init__(self, server, records, seed, limit_s, say):
        self.server, self.records, self.say = server, records, say
        self.ledger = Ledger()
        self.traffic = Traffic(server, self.ledger, random.Random(f"traffic {seed}"))
        self.faults = Faults(server, records, self.traffic.orders, random.Random(f"faults {seed}"))
        self.began_s = time.monotonic()
        self.until_s = self.began_s + limit_s

    def progress(self):
        ledger, spent_s = self.ledger, time.monotonic() - self.began_s
        self.say(
            f"{spent_s:5.0f} s {ledger.sent:>10,} sent {len(ledger.failures):>7,} failed "
            f"{self.faults.done.total():>5,} faults {len(ledger.problems):>3} problems "
            f"{_status_kb(self.server.process.pid, 'VmRSS'):>8,} kB"
        )

    async def disturb(self, requests):
        stop = threading.Event()

        def rounds():
            self.faults.round()
            while self.ledger.sent < requests and not stop.is_set():
                self.faults.round()

        work = asyncio.ensure_future(asyncio.to_thread(rounds))
        try:
            while not (await asyncio.wait([work], timeout=PROGRESS_EVERY_S))[0]:
                self.progress()
                if time.monotonic() > self.until_s or self.ledger.problems:
                    stop.set()
        finally:
            stop.set()
        work.result()

    def phase(self, requests, with_memory):
        asyncio.run(self.traffic.flow(self.disturb(requests)))
        self.faults.settle()
        self.progress()
        return _footprint(self.server, with_memory)

    def run(self, requests, with_memory):
        before = self.phase(requests * WARM_UP_SHARE, with_memory)
        self.say("The warm-up is over")
        after = self.phase(requests, with_memory)
        ledger, faults, starts = self.ledger, self.faults, self.records.starts()
        explained, unexplained = audit.explain_failures(
            ledger, starts, self.records.last_batches(), faults.blows, faults.outages
        )
        problems = [
            *ledger.problems,
            *unexplained,
            *audit.check_starts(ledger, starts),
            *audit.check_counters(ledger, _counted(self.server)),
            *audit.check_footprint(before, after),
        ]
        if ledger.sent < requests or not ledger.count(Fate.ANSWERED):
            problems.append(("unfinished", f"{ledger.sent:,} requests of {requests:,} were sent"))
        spent_s, made = time.monotonic() - self.began_s, self.traffic.made
        return Outcome(ledger, spent_s, made, faults.done, explained, before, after, problems)


def soak(folder, requests, seed, limit_s, with_memory=True, say=print):
    """Leaves the server's log and the workers' records in `folder`."""
    records = models.Records(folder / "records", requests + SPARE_REQUESTS)
    paths = models.write_store(folder / "store")
    (folder / "soak.properties").write_text(PROPERTIES)
    port = free_ports()
    args = ["serve", *paths, "--port", port, "--grpc-port", port + 3, "--enable-model-api"]
    args += ["--model-store", folder / "store", "--ts-config", folder / "soak.properties"]
    server = Server(folder, args, port, {"SOAK_RECORDS": records.folder})
    try:
        server.wait_ready()
        return Soak(server, records, seed, limit_s, say).run(requests, with_memory)
    finally:
        server.stop()
