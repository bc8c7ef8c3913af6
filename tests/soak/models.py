"""The models that are served, their archives, and the records that their workers keep."""

import itertools
import struct
from dataclasses import dataclass
from pathlib import Path

from harness import write_mar
from harness.files import build_library
from harness.workflows import write_war

HERE = Path(__file__).parent
# As in handler.py and plugin.c.
CRASH, HANG, DAWDLE, MARK, CHUNKS = 1, 2, 3, 100, 4
RESPONSE_TIMEOUT_S = 3


@dataclass(frozen=True)
class Model:
    name: str
    handler: str | None  # a class in handler.py; None for the plug-in
    batch_size: int = 1
    workers: int = 2

    @property
    def chunks(self):
        return CHUNKS if self.handler in ("Stream", "Steps") else 1

    @property
    def may_run_twice(self):
        """A native worker now and then runs a group both joined and singly, to compare them."""
        return self.handler is None and self.batch_size > 1

    @property
    def records_whole_batches(self):
        """A plug-in sees a batch shape by shape; a step lacks the requests that are joining."""
        return not self.may_run_twice and self.handler != "Steps"


PYTHON = Model("python", "Whole")
PYTHON_BATCHED = Model("python_batched", "Whole", 8)
NATIVE = Model("native", None)
NATIVE_BATCHED = Model("native_batched", None, 8)
STREAM = Model("stream", "Stream", 4)
STEPS = Model("steps", "Steps", 4)
FLEETING = Model("fleeting", "Whole", 4, workers=1)
CALM_PYTHON = Model("calm_python", "Whole", 4, workers=1)
CALM_NATIVE = Model("calm_native", None, workers=1)
FLOW = Model("flow", "second", workers=1)

# Their workers are killed, stopped and hung, and they are scaled and replaced.
TROUBLED = (PYTHON, PYTHON_BATCHED, NATIVE, NATIVE_BATCHED, STREAM, STEPS)
# No fault is aimed at these, so their workers last the whole run.
CALM = (CALM_PYTHON, CALM_NATIVE)
MODELS = (*TROUBLED, FLEETING, *CALM)


def archive_of(model, version="1"):
    return f"{model.name}-{version}.mar"


def write_store(store):
    """Returns what the server is to load at its start."""
    store.mkdir()
    library = build_library(store / "libsoak.so", HERE / "plugin.c", "-O2")
    source = (HERE / "handler.py").read_text()
    for model, version in [*((model, "1") for model in MODELS), (FLEETING, "2")]:
        config = (
            f"minWorkers: {model.workers}\nbatchSize: {model.batch_size}\nmaxBatchDelay: 2\n"
            f"responseTimeout: {RESPONSE_TIMEOUT_S}\n"
            f"continuousBatching: {str(model is STEPS).lower()}\n"
        )
        if model.handler:
            files, handler = {"soaked.py": source}, f"soaked.py:{model.handler}"
        else:
            files, handler = {library.name: library.read_bytes()}, library.name
            config += "runtimeType: LSP\n"
        options = {"version": version, "config": config, "files": files, "handler": handler}
        write_mar(store / archive_of(model, version), None, model.name, **options)
    flow = write_war(store / "flow.war", "models: {}\ndag: {first: [second]}", source)
    return [*(store / archive_of(model) for model in MODELS), flow]


class Records:
    """What the workers have written, with no help from the server."""

    def __init__(self, folder, most_requests):
        self.folder = folder
        folder.mkdir()
        with (folder / "starts").open("wb") as starts:
            starts.truncate(most_requests + 1)

    def starts(self):
        """How often each request was started, by its id."""
        return (self.folder / "starts").read_bytes()

    def process(self, model, pid):
        """A name for the process that no later one with that pid has."""
        found = self.folder.glob(f"{model.name}.{pid}.*")
        return max(found, key=lambda path: int(path.suffix[1:])).name

    def last_batches(self):
        """For each process that there has been, the ids in the last batch that it started."""
        return {
            path.name: frozenset(itertools.takewhile(bool, struct.unpack("<64i", data)))
            for path in self.folder.glob("*.*.*")
            if (data := path.read_bytes())
        }
