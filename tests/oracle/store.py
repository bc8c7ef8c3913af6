"""The model store that both servers read."""

from harness import write_mar, write_model
from harness.modes import ADDER, ALL_REDUCE, COUNTER, MEETING

from oracle.workflows import write_workflows

ONE_WORKER = "minWorkers: 1\nmaxWorkers: 1\n"

# Answers with all that it was given, in the types that it was given.
SHOW = """
    def handle(data, context):
        if data is None:
            return None
        return [
            {
                "row": {key: repr(row[key]) for key in sorted(row)},
                "types": {key: context.get_request_header(i, key) for key in sorted(row)},
                "headers": {
                    name: context.get_request_header(i, name)
                    for name in ("url_path", "explain", "X-Mixed-Case")
                },
            }
            for i, row in enumerate(data)
        ]
"""

VERSION = """
    class Handler:
        def initialize(self, context):
            self.version = context.manifest["model"]["modelVersion"]

        def handle(self, data, context):
            return [f"{context.model_name} {self.version}" for _ in data]
"""

# The request's text is the expression to answer with.
EVALUATE = """
    import os
    from ts.handler_utils.utils import send_intermediate_predict_response
    from ts.utils.util import PredictionException

    def throw(error):
        raise error

    def send(context, chunk):
        send_intermediate_predict_response([chunk], context.request_ids, "Chunk", 200, context)

    def handle(data, context):
        return data and eval(data[0]["body"], {**globals(), "context": context})
"""

# service_envelope is one for all of TorchServe's models, so this handler applies the envelope that
# a request's header names, from the `ts` package of the server that runs it.
ENVELOPED = """
    from ts.torch_handler.request_envelope import body, json, kserve, kservev2

    def show(rows, context):
        return [repr(row) for row in rows]

    def echo(tensors, context):
        return [tensor["data"] for tensor in tensors]

    ENVELOPES = {
        "body": body.BodyEnvelope(show),
        "json": json.JSONEnvelope(show),
        "kserve": kserve.KServeEnvelope(show),
        "kservev2": kservev2.KServev2Envelope(echo),
    }

    def handle(data, context):
        return data and ENVELOPES[context.get_request_header(0, "envelope")].handle(data, context)
"""

# For service_envelope. A tensor of KServe's second protocol is answered with its data.
ROWS = """
    def handle(data, context):
        def is_tensor(row):
            return isinstance(row, dict) and "datatype" in row

        return data and [row["data"] if is_tensor(row) else repr(row) for row in data]
"""

AT_START_UP = ["show.mar", "evaluate.mar", "enveloped.mar", "versioned-1.mar", "versioned-2.mar"]

_SEQUENCES = "sequenceBatching: true\nsequenceMaxIdleMSec: 600000\nmaxBatchDelay: 1\n"
_STEPS = "continuousBatching: true\nbatchSize: 2\n"
# TorchServe's own endpoint is a fixed port.
_RANKS = "parallelType: tp\ntorchrun: {nproc-per-node: 2, rdzv-endpoint: 'localhost:0'}\n"
_MODES = {
    "steps.mar": (COUNTER, f"{_STEPS}maxBatchDelay: 1"),
    "sequences.mar": (ADDER, f"{_SEQUENCES}maxNumSequence: 3\nbatchSize: 4"),
    "talks.mar": (COUNTER, f"{_SEQUENCES}{_STEPS}maxNumSequence: 2"),
    "tickets.mar": (EVALUATE, "useJobTicket: true"),
    "async.mar": (MEETING, "asyncCommunication: true"),
    "ranks.mar": (ALL_REDUCE, _RANKS),
}


def write_store(store):
    for name, (source, config) in _MODES.items():
        write_mar(store / name, source, config=ONE_WORKER + config)
    write_mar(store / "no-ticket.mar", "import time; time.sleep(60)", config="useJobTicket: true")
    write_mar(store / "show.mar", SHOW, config=ONE_WORKER)
    write_mar(store / "evaluate.mar", EVALUATE, config=ONE_WORKER)
    write_mar(store / "enveloped.mar", ENVELOPED, config=ONE_WORKER)
    write_mar(store / "rows.mar", ROWS, config=ONE_WORKER)
    for number in (1, 2):
        version = f"{number}.0"
        write_mar(
            store / f"versioned-{number}.mar",
            VERSION,
            "versioned",
            version=version,
            config=ONE_WORKER,
        )
        write_mar(store / f"plain-{number}.mar", VERSION, "plain", version=version)
    tuned = f"{ONE_WORKER}batchSize: 4\nmaxBatchDelay: 7\nresponseTimeout: 33\njobQueueSize: 9\n"
    write_mar(store / "tuned.mar", VERSION, config=tuned)
    write_mar(store / "unloadable.mar", "import not_installed\n")
    write_mar(store / "slow.mar", EVALUATE)
    write_mar(store / "greedy.mar", "raise MemoryError\n")
    write_model(store / "folder", VERSION)
    write_mar(store / "nameless.mar", VERSION, modelName="")
    write_mar(store / "bad-manifest.mar", VERSION, files={"MAR-INF/MANIFEST.json": "{broken"})
    (store / "not-a-zip.mar").write_text("text")
    write_workflows(store)
    return store
