"""Every way in which torchd means to differ from TorchServe, when started as `torchserve`.

A row is a subject, what TorchServe does, what torchd does, and the rule that lets the comparison
pass, if a scenario shows it. Any other difference is a fault. docs/migration.md holds this table:

    PYTHONPATH=tests python3 -m oracle.differences
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from oracle import rules

GUIDE = Path(__file__).resolve().parents[2] / "docs/migration.md"
_TABLE = re.compile(r"(?<=<!-- differences: begin -->\n).*(?=<!-- differences: end -->)", re.DOTALL)


class Row(NamedTuple):
    subject: str
    torchserve: str
    torchd: str
    rule: Callable | None = None


# Rules run in this order.
DIFFERENCES = {
    "Commands": [
        Row(
            "`--start`",
            "returns at once, with 0 even if the start fails",
            "returns once the ports listen, or with 1",
        ),
        Row("`--stop`", "reports before the server has gone", "waits for it; 1 after 60 s"),
        Row(
            "Stopping, unregistering, scaling down",
            "kills busy workers",
            "lets accepted requests finish, within a limit",
        ),
        Row(
            "`--log-config`, `--plugins-path`, JVM keys", "apply", "are named in the log as ignored"
        ),
        Row("An archiver's failure", "a traceback", "`ERROR - ` and the cause"),
        Row("An archiver's staging", "wipes `TMP/NAME`", "writes a hidden draft, then renames it"),
        Row(
            "`createdOn` and file times in an archive",
            "the present",
            "`SOURCE_DATE_EPOCH`, else 1980",
        ),
        Row(
            "Two extra files of one name",
            "the later wins silently",
            "the later wins, with a warning",
        ),
        Row("`--force` with `no-archive`", "writes into the folder", "replaces the folder"),
        Row("A missing input, in `model_archiver`", "`FileNotFoundError`", "`ModelArchiverError`"),
    ],
    "Settings and files": [
        Row("A key that has no effect", "is kept silently", "is named in the log"),
        Row(
            "A properties file",
            "ISO-8859-1; keys in one letter case",
            "also UTF-8 and UTF-16; keys in any case",
        ),
        Row(
            "A symbolic link in an archive", "becomes an empty file", "is left out, with a warning"
        ),
        Row(
            "An archive's unpacked size and entries",
            "have no limit",
            "are at most `max_unpacked_size` and `max_unpacked_files`",
        ),
        Row(
            "`CUDA_VISIBLE_DEVICES`",
            "empty means all GPUs; UUIDs stop the start",
            "means what it does to CUDA",
        ),
    ],
    "Snapshots": [
        Row(
            "`./config.properties`, and a changed `--models`",
            "are replaced by the snapshot",
            "win, and the log says so",
        ),
        Row("`--models` and a hand-written `model_snapshot`", "the snapshot wins", "the flag wins"),
        Row("Security switches and `keystore_pass`", "are kept in it", "never are"),
        Row(
            "A stray file, or a missing archive",
            "stops the start",
            "is skipped and logged; the model stays in later snapshots, until it is unregistered",
        ),
        Row("Old snapshots", "pile up", "torchd keeps `max_snapshots` of its own"),
        Row("Handler overrides and source URLs", "are lost at a restart", "are kept"),
        Row("`loadedAtStartup` of a restored model", "false", "true if `--models` names it too"),
    ],
    "Loading": [
        Row(
            "A download whose file is in the store",
            "500",
            "reuses or refreshes its own, and leaves another's alone",
        ),
        Row(
            "`allowed_urls`",
            "checks the first URL, the operator's too",
            "checks every redirect, of a client's URL",
        ),
        Row("A URL's password and query", "are shown and logged", "become `***`"),
        Row(
            "A path that the operator names",
            "means the store's file of that name",
            "is used, if it exists",
        ),
        Row("A folder that a client names", "may lie anywhere", "must lie in the store"),
        Row(
            "Requirements",
            "go into the model's folder, at each registration",
            "go into a shared cache; `--start` does not wait for pip",
        ),
        Row("Start-up models", "load one after the other", "load `parallel_loads` at a time"),
        Row(
            "The `models` setting at a registration",
            "its timeouts win; its `minWorkers` is unused",
            "the registration wins; `minWorkers` is used",
        ),
        Row("`lost+found`, with `--models all`", "is tried as a model", "is left out"),
        Row("`maxBatchDelay: 0`", "counts as unset", "means no wait"),
        Row("A negative `maxRetryTimeoutInSec`", "counts as 0", "is ignored, with a warning"),
        Row("The runtime `python3`", "is that name on `PATH`", "is the configured interpreter"),
        Row("Further parameters of a registration", "are ignored", "set per-model settings"),
    ],
    "HTTP": [
        Row("`Date`", "is not sent", "is sent", rules.date),
        Row(
            "`Connection`",
            "closes after any error; a client's `close` is ignored",
            "stays open, unless the client asks or the request was not read",
            rules.connection,
        ),
        Row(
            "The reason phrase",
            "the handler's, by default empty",
            "the status's standard one",
            rules.reason_phrase,
        ),
        Row("A handler's `Cache-Control`", "is overwritten", "is sent", rules.own_header_wins),
        Row(
            "Request headers in a handler",
            "are found by their exact spelling",
            "are found in any letter case",
            rules.header_case,
        ),
        Row(
            "A client's `describe` header",
            "reaches the handler, and switches the batch",
            "is dropped",
            rules.reserved_headers,
        ),
        Row(
            "JSON with a byte order mark, or typed in capitals",
            "reaches the handler as bytes",
            "is parsed; content types are lower-cased",
            rules.json_spelling,
        ),
        Row("A bad `%` escape in a form", "500", "is passed on as it is", rules.bad_escape),
        Row(
            "A multipart body that is cut short",
            "the handler gets what was complete",
            "400",
            rules.broken_multipart,
        ),
        Row(
            "A head that is too large, or no HTTP",
            "400, in JSON",
            "431 or 400, which may be HTML or empty",
            rules.unreadable_head,
        ),
        Row(
            "A head that a proxy might read otherwise: folded lines, mixed line ends, a NUL or "
            "`%00`, two `Host`s, `CONNECT`",
            "may be served",
            "400, and the connection is closed",
        ),
        Row(
            "A body over `max_request_size`",
            "an empty 413",
            "a 413 that names the limit",
            rules.request_too_large,
        ),
        Row("Pipelined requests", "may be answered out of order", "are answered in order"),
        Row(
            "A client that leaves, or closes its sending side",
            "its request is still computed",
            "its request is dropped",
        ),
        Row(
            "An idle connection",
            "has no time limit among its settings",
            "is closed after `idle_timeout`",
        ),
    ],
    "Predictions": [
        Row("No worker", "the message goes on about sequences", "it does not", rules.no_worker),
        Row(
            "An error's message",
            "such as `Prediction failed`",
            "the same, and then the cause",
            rules.longer_messages,
        ),
        Row("A full queue", "503 that speaks of no worker", "503 that names the queue"),
        Row(
            "A request that expires, or whose model goes",
            "is never answered",
            "gets a 504, or a 503",
        ),
        Row(
            "An answer over `max_response_size`",
            "kills the worker",
            "fails that request, and names the limit",
            rules.response_too_large,
        ),
        Row(
            "A `PredictionException` with 413; an error that mentions CUDA",
            "507",
            "413; 503, unless memory ran out",
            rules.not_out_of_memory,
        ),
        Row("An array or a nested tensor as an answer", "503", "JSON", rules.arrays),
        Row("An answer that cannot be encoded", "fails its batch", "fails its request"),
        Row("A response header that is no `str`", "kills the worker", "fails that request"),
        Row("Explanations and describes", "share batches with predictions", "run alone"),
        Row(
            "A stream's reader that falls behind",
            "is buffered without limit",
            "holds the worker back, and is then cut off",
        ),
    ],
    "KServe": [
        Row(
            "A body that does not fit the envelope",
            "503 for the batch",
            "400 for that request",
            rules.malformed_envelope,
        ),
        Row(
            "`kserve` and `kservev2` with a batch",
            "read the first request; 503",
            "answer each request",
        ),
        Row(
            "A `kservev2` output",
            "is flattened; at most one for each input",
            "keeps its shape; any number",
            rules.v2_shape,
        ),
        Row(
            "Errors under `/v2`",
            '`{"code", "type", "message"}`',
            "the same, and the protocol's `error`",
            rules.v2_errors,
        ),
        Row(
            "Health, readiness and versions under `/v2`",
            "need a setting; constant; partly missing",
            "always on, and true only if a worker can serve",
            rules.v2_routes,
        ),
        Row(
            "`GET /v2`",
            "`Torchserve`, and `extenstion`",
            "`torchd`, and `extensions`",
            rules.v2_metadata,
        ),
        Row("`ready` in `GET /v1/models/M`", "counts dead workers", "counts those that can serve"),
    ],
    "The Open Inference Protocol": [
        Row("A compressed request", "reaches the handler as it is", "is decompressed, or refused"),
        Row(
            "`Accept-Encoding` that names only gzip or only deflate",
            "has no effect",
            "compresses an answer of 1 KiB or more",
        ),
        Row(
            "Binary tensors",
            "reach the handler as bytes",
            "reach it as JSON, and go back as asked; `oipRows: raw` keeps the bytes",
        ),
        Row(
            "`outputs` and `timeout`, with `kservev2`",
            "have no effect",
            "apply; `priority` and `classification` are [refused](oip.md)",
        ),
        Row("`oip` in a model's YAML", "is the handler's own", "declares inputs and outputs"),
    ],
    "Management": [
        Row("OpenAPI documents", "its own", "its own, from the route table", rules.openapi),
        Row("Registering with broken or empty JSON", "500", "400", rules.broken_json),
        Row(
            "Registering by JSON",
            "`maxBatchDelay` defaults to -10000",
            "it defaults as in a query",
            rules.json_batch_delay,
        ),
        Row(
            "Timeouts of a model that has a YAML file",
            "120 s unless the file sets them",
            "a registration's, else the file's, else the server's",
            rules.yaml_timeouts,
        ),
        Row(
            "`minWorkers` in the YAML",
            "beats `initial_workers`; ignored without `maxWorkers`",
            "yields to `initial_workers`; counts alone",
            rules.yaml_workers,
        ),
        Row("A `.mar` that is no zip", "`Model name is not defined.`", "says so", rules.no_archive),
        Row("Describe", "has its fields", "adds `state`, `error` and more", rules.more_fields),
        Row("A loading worker", "`UNLOADING`", "`LOADING`", rules.loading_worker),
        Row("A worker's `startTime`", "local time, marked `Z`", "UTC"),
        Row("`null` in `customizedMetadata`", "is left out", "is kept", rules.customized_nulls),
        Row("`/models/M/V` on a shared port", "404", "works", rules.shared_port),
        Row("`/metrics`", "is empty by default", "has every metric", rules.metrics_by_default),
    ],
    "Access": [
        Row("Generated keys", "8 characters", "43 characters"),
        Row("A header that holds the server's key", "reaches the handler", "is left out"),
        Row("Health checks and unknown routes", "need a key", "need none", rules.no_key_needed),
        Row("`Bearer`", "in that letter case", "in any", rules.bearer_case),
        Row(
            "A model whose name starts with `token`",
            "its routes count as key renewals",
            "is like any other",
            rules.token_in_path,
        ),
        Row(
            "`/token` with a bad `type`, or with tokens off",
            "a general 400 or 404",
            "the same status, with the cause",
            rules.token_errors,
        ),
        Row("Keys on a shared port", "management needs both at once", "each route needs its own"),
        Row(
            "A CORS preflight",
            "needs a key, and returns OpenAPI",
            "an empty 200, with no key",
            rules.preflight,
        ),
        Row("TLS", "version 1.2, RSA keys", "1.2 and 1.3, RSA and elliptic-curve keys"),
        Row(
            "`https://` with no key", "stops the start on Java 17", "uses a self-signed certificate"
        ),
        Row(
            "A keystore",
            "any that Java reads",
            "PKCS12; another stops the start, with the command that converts it",
        ),
        Row(
            "The 403 for plain HTTP on a TLS port",
            "has no `x-request-id`",
            "has one",
            rules.plain_http,
        ),
    ],
    "The `ts` package": [
        Row(
            "An import that fails in a handler",
            "is reported as a missing `ts.torch_handler` module",
            "is reported as it is",
        ),
        Row(
            "An exception in a `MicroBatching` stage",
            "hangs the batch until its timeout",
            "fails the batch at once",
        ),
        Row(
            "`ModelService`",
            "needs a signature file; reads a batch's first request",
            "needs none; reads each",
        ),
        Row("`download_model`", "caches beside the package", "caches under `~/.cache/torchd`"),
        Row("`ts.model_service_worker`", "is the worker", "raises `ImportError`"),
        Row("The vLLM, TensorRT-LLM and PiPPy modules", "are there", "raise `ImportError`"),
        Row("`metrics.add_*`", "append to the caller's list of dimensions", "leave it as it is"),
        Row(
            "`Metric.update`",
            "always reports a counter",
            "reports a gauge, unless made as a counter",
        ),
        Row("`get_tokenizer` with an unknown name", "returns `None`", "raises `ValueError`"),
    ],
    "BaseHandler and the built-in handlers": [
        Row("An input that cannot be read", "503 for the batch", "400 for that request"),
        Row("A grey, palette, 16-bit, RGBA or CMYK image", "fails", "is converted to RGB"),
        Row("PostScript; an image that would resize past the pixel limit", "is tried", "400"),
        Row("Images of mixed sizes for a detector; a batch of texts", "fail", "are answered"),
        Row("Contractions such as `ain't` and `'cause`", "are garbled", "are expanded"),
        Row("The default `preprocess`, on a request's row", "fails", "reads JSON"),
        Row(
            "An `.onnx` file",
            "needs a custom `inference`; uses every CPU",
            "needs none; uses the worker's share",
        ),
        Row("`.pt2`, `.ts`, and `.so` without `aot_compile`", "are refused", "are loaded"),
        Row("TorchScript on torch 2.16", "cannot load", "loads, with a warning"),
        Row("`pt2`", "takes a fixed list of backends", "takes any that torch knows"),
        Row(
            "`openvino.torch`, `torch_xla` and IPEX",
            "are imported when `base_handler` is imported",
            "on first use",
        ),
        Row("A checkpoint that DeepSpeed skips", "goes unnoticed", "fails the load, or is logged"),
        Row("`model_config.json`", "is not read", "is `self.model_config`"),
    ],
    "`runtime: LSP`": [
        Row(
            "A handler built on its C++ classes",
            "loads, in a source build",
            "is refused; port it to a plug-in",
        ),
        Row("A tensor that cannot be read", "fails the batch", "400 for that request"),
        Row("An input named `data`", "needs the header `data_dtype`", "needs none"),
        Row("A GPU that is asked for and missing", "means the CPU", "fails the load"),
        Row(
            "A TorchScript model",
            "runs as it was saved",
            "is frozen and optimised, unless its YAML says no",
        ),
    ],
    "Scheduling modes": [
        Row(
            "No ticket, or no room for a sequence",
            "503 that speaks of no worker",
            "503 that names the limit",
            rules.no_room,
        ),
        Row("A stream that ends at its first step", "is never answered", "gets a plain answer"),
        Row(
            "`sequenceBatching` without `sequenceMaxIdleMSec`",
            "500 for every request",
            "an idle time of 60 s",
        ),
        Row(
            "A sequence's worker dies", "it is not restarted", "it is, and its sequences get a 503"
        ),
        Row("An async call whose clients have left", "goes on", "is cancelled"),
        Row("An async call's time", "has no limit", "`responseTimeout`, by default one hour"),
        Row("An async call's context", "is a deep copy", "is a shallow copy"),
        Row(
            "`gpuUsage` in a describe",
            "the GPU's load and memory",
            "always `N/A`; the [metrics](observability.md) have them",
        ),
        Row("`gpu_id` of a parallel model", "the offset of the worker's GPUs", "the local rank"),
        Row("`rdzv-conf`, `monitor-interval`, `node-rank`", "are ignored", "reach torchrun"),
        Row("A rank that ends", "torchrun restarts the ranks once", "the worker starts again"),
        Row(
            "`cpu_launcher_enable`",
            "runs torch's launcher, with its arguments",
            "only pins workers to cores",
        ),
    ],
    "Workflows": [
        Row(
            "Registering and unregistering a workflow",
            "is always allowed",
            "needs `--enable-model-api`; or load it with `--workflows`",
            rules.workflow_gate,
        ),
        Row(
            "A node that fails to load",
            "is not always named",
            "is named, with the cause and the traceback",
            rules.node_failures,
        ),
        Row("A null in the outputs of several ends", "is dropped", "stays", rules.workflow_nulls),
        Row(
            "One of several ends gives no JSON object",
            "500, with the parser's message",
            "any JSON will do; else 500, naming the node",
            rules.workflow_ends,
        ),
        Row("Nodes at once, for one request", "4", "all that are ready"),
        Row("A node that refuses its input with a 4xx", "is tried again", "is not"),
        Row("`min-workers` above `max-workers`", "the second counts", "the first counts"),
        Row("A workflow's size", "has no limit", "64 nodes, and a spec of 1 MiB"),
        Row("`ts_inference_requests_total`", "leaves out workflows", "counts them for each node"),
    ],
    "gRPC": [
        Row("An error's details", "end in a Java class's name", "are the message alone"),
        Row(
            "An unknown model or version; no name", "`INTERNAL`", "`NOT_FOUND`; `INVALID_ARGUMENT`"
        ),
        Row("A full queue, no worker", "`INTERNAL`", "`UNAVAILABLE`"),
        Row(
            "A version that is registered already; removing the default",
            "`UNKNOWN`",
            "`ALREADY_EXISTS`; `FAILED_PRECONDITION`",
        ),
        Row("A message over `max_request_size`", "a reset", "`RESOURCE_EXHAUSTED`, with the limit"),
        Row("`ListModels` with no `limit`", "lists nothing", "lists up to 100"),
        Row("The caller's own metadata", "is dropped", "becomes the handler's request headers"),
        Row(
            "A method that does not suit the handler or its mode",
            "hangs, or loses the worker",
            "[works](grpc.md#torchserves-services)",
        ),
        Row(
            "`StreamPredictions2`",
            "marks each request as its sequence's end, and drops what is pending at a half-close",
            "marks none, and answers all",
        ),
        Row("`Ping` and the probes, with keys on", "need a key", "need none"),
        Row(
            "The Open Inference Protocol",
            "is off by default, with no raw contents or `ServerMetadata`",
            "is on, and whole; `ServerReady` tells the truth",
        ),
        Row("A default port that is in use", "stops the start", "is left out, with a warning"),
    ],
    "[Platforms](platforms.md)": [
        Row("`GET /` on the inference port", "405", "says `alive`, for KServe", rules.alive),
        Row("`/execution-parameters`", "needs a plug-in", "is built in"),
        Row("Vertex AI's `AIP_` variables", "are not read", "fill in settings"),
        Row(
            "KServe's variables",
            "are for its wrapper",
            "open the wrapper's ports; `TORCHD_PLATFORM=none` leaves them to it",
        ),
    ],
    "Metrics and logs": [
        Row(
            "A handler's metric that is not listed",
            "vanishes",
            "is reported, unless you give a metrics file or turn auto-detect off",
        ),
        Row("A metrics file without `model_metrics`", "kills the workers", "works"),
        Row("A model's series in `/metrics`", "have no limit", "at most 1,000; all are logged"),
        Row("`WorkerLoadTime`", "counts from the slot's creation", "from the process's start"),
        Row("`QueueTime`, `WorkerThreadTime`", "whole milliseconds", "fractions too"),
        Row("`Requests2XX`, `4XX`, `5XX`", "appear with their first value", "start at 0"),
        Row("A large number in `/metrics`", "`1.8E7`", "`18000000.0`"),
        Row(
            "`ts_log.log`",
            "at DEBUG, with Java's threads and classes",
            "at `log_level`, with one of each",
        ),
        Row(
            "Rolled log files",
            "one name for each day",
            "numbered within a day; `log_rolls_kept` of its own stay",
        ),
        Row("The caller's `x-request-id`", "is not logged", "gets a line of its own"),
        Row(
            "The URI in the access log", "as it came", "encoded again, and cut at 512 bytes a part"
        ),
        Row("Separators and control characters in a logged label", "break the line", "become `_`"),
        Row("`system_metrics_cmd`", "runs in site-packages", "runs in the server's folder"),
    ],
}


def reconcile(call, theirs, ours):
    """Rewrites the answers until only what is not meant is left to differ."""
    rules.mask_what_no_two_servers_share(theirs, ours)
    for rows in DIFFERENCES.values():
        for row in rows:
            if row.rule:
                row.rule(call, theirs, ours)


def render():
    lines = ["| Subject | TorchServe | torchd |", "|---|---|---|"]
    for area, rows in DIFFERENCES.items():
        lines.append(f"| **{area}** | | |")
        lines += ["| " + " | ".join(c.replace("|", "\\|") for c in row[:3]) + " |" for row in rows]
    return "\n".join(lines) + "\n"


def guide_with_table(guide):
    text, count = _TABLE.subn(lambda _: render(), guide)
    assert count == 1, f"{GUIDE} has lost the comments that mark its table"
    return text


if __name__ == "__main__":
    GUIDE.write_text(guide_with_table(GUIDE.read_text()))
