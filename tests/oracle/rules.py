"""The rules of differences.py.

A rule gets a call and both answers. If they differ in just its way, it rewrites one to match the
other. So it must test both: what TorchServe does, and that torchd does what it means to.
"""

import json
import math
import re
import uuid
from email.utils import parsedate_to_datetime

from oracle.calls import Answer

COMMON_HEADERS = re.compile(r"x-request-id|pragma|cache-control|expires|access-control-allow-\w+")


def accept(theirs, ours):
    """Takes our status, content type and body for TorchServe's."""
    theirs.status, theirs.body = ours.status, ours.body
    theirs.headers.pop("content-type", None)
    if "content-type" in ours.headers:
        theirs.headers["content-type"] = ours.headers["content-type"]


def accept_common_headers(answer, richer):
    added = {name: value for name, value in richer.headers.items() if COMMON_HEADERS.match(name)}
    answer.headers = {**added, **answer.headers}


def says(answer, status, text):
    return answer.status == status and text in str(answer.body)


def swap(answer, old, new):
    if isinstance(answer.body, bytes):
        answer.body = answer.body.replace(old, new)


def described_models(theirs, ours):
    return list(zip(theirs.descriptions, ours.descriptions, strict=False))


def described_workers(theirs, ours):
    for their_model, our_model in described_models(theirs, ours):
        yield from zip(their_model.get("workers", []), our_model.get("workers", []), strict=False)


def mask_what_no_two_servers_share(theirs, ours):
    for answer in (theirs, ours):
        if request_id := answer.headers.get("x-request-id"):
            assert str(uuid.UUID(request_id)) == request_id
            answer.headers["x-request-id"] = "a UUID"
        if re.fullmatch(r"ts-seq-[-\w]{36}", answer.headers.get("ts_request_sequence_id", "")):
            answer.headers["ts_request_sequence_id"] = "ts-seq- and a UUID"
    for their_worker, our_worker in described_workers(theirs, ours):
        for name in ("id", "pid", "startTime", "memoryUsage"):
            if type(our_worker.get(name)) is type(their_worker[name]):
                our_worker[name] = their_worker[name]


# Messages


def date(call, theirs, ours):
    if "date" in ours.headers and parsedate_to_datetime(ours.headers["date"]):
        del ours.headers["date"]


def connection(call, theirs, ours):
    usual = "close" if theirs.status >= 400 else "keep-alive"
    asked = call.headers.get("Connection") == "close" or "HTTP/1.0" in (call.verbatim or "")
    # After these the rest of the request has not been read.
    unread = ours.status in (400, 431) and "Invalid HTTP" in str(theirs.body)
    unread |= ours.status == 413 and "Expect" in call.headers
    if (theirs.headers.get("connection") == usual or theirs.status == 413) and (
        ours.headers.get("connection") == ("close" if asked or unread else None)
    ):
        theirs.headers.pop("connection", None)
        ours.headers.pop("connection", None)


def reason_phrase(call, theirs, ours):
    if ours.reason:
        theirs.reason = ours.reason


def own_header_wins(call, theirs, ours):
    if "'Cache-Control', 'max-age=9'" in str(call.body):
        theirs.headers["cache-control"] = "max-age=9"


def header_case(call, theirs, ours):
    if value := call.headers.get("x-mixed-case"):
        swap(theirs, b'"X-Mixed-Case": null', f'"X-Mixed-Case": "{value}"'.encode())


def reserved_headers(call, theirs, ours):
    if "describe" in call.headers:
        swap(theirs, b"True", b"null")


def json_spelling(call, theirs, ours):
    swap(theirs, rb"bytearray(b'\\xef\\xbb\\xbf[1]')", b"[1]")
    if call.headers.get("Content-Type") == "Application/JSON":
        swap(theirs, b"bytearray(b'[1]')", b"[1]")
        swap(theirs, b"Application/JSON", b"application/json")


def bad_escape(call, theirs, ours):
    if says(theirs, 500, "ErrorDataDecoderException") and says(ours, 200, "%zz"):
        accept(theirs, ours)


def broken_multipart(call, theirs, ours):
    if says(theirs, 200, '"row": {}') and says(ours, 400, "multipart body is malformed"):
        accept(theirs, ours)


def unreadable_head(call, theirs, ours):
    expected = 431 if "X-Big" in call.headers else 400
    if says(theirs, 400, "Invalid HTTP message.") and says(ours, expected, "") and not ours.message:
        accept(theirs, ours)
        accept_common_headers(ours, theirs)


def request_too_large(call, theirs, ours):
    if (theirs.status, theirs.body) == (413, b"") and says(ours, 413, "max_request_size"):
        accept(theirs, ours)
        accept_common_headers(theirs, ours)


def plain_http(call, theirs, ours):
    if says(theirs, 403, "only accepts HTTPS"):
        accept_common_headers(theirs, ours)


# Predictions


def longer_messages(call, theirs, ours):
    if theirs.message and ours.message and ours.message.startswith(theirs.message.rstrip(".")):
        ours.body["message"] = theirs.message
        ours.body.pop("traceback", None)


def no_worker(call, theirs, ours):
    if theirs.message:
        text = theirs.message.partition(" If this is a sequence inference")[0]
        theirs.body["message"] = re.sub(r' Version \S+"(?= has no worker)', "", text)


def no_room(call, theirs, ours):
    named = says(ours, 503, "useJobTicket") or says(ours, 503, "maxNumSequence")
    if named and says(theirs, 503, "has no worker"):
        accept(theirs, ours)


def response_too_large(call, theirs, ours):
    if says(theirs, 500, "Worker died.") and says(ours, 500, "max_response_size"):
        accept(theirs, ours)


def not_out_of_memory(call, theirs, ours):
    cuda = "CUDA" in str(call.body) and says(ours, 503, "Prediction failed")
    if theirs.status == 507 and (cuda or (ours.status, ours.message) == (413, theirs.message)):
        accept(theirs, ours)


def arrays(call, theirs, ours):
    if "array" in str(call.body) and says(theirs, 503, "Unsupported model output"):
        accept(theirs, Answer(200, "", {}, b"[\n  1\n]"))


def malformed_envelope(call, theirs, ours):
    if theirs.status == 503 and says(ours, 400, "The body must be JSON such as"):
        accept(theirs, ours)


# KServe


def v2_shape(call, theirs, ours):
    if isinstance(ours.body, bytes) and b'"outputs": [' in ours.body:
        document = json.loads(ours.body)
        for output in document["outputs"]:
            output["shape"] = [math.prod(output["shape"])]
        ours.body = json.dumps(document, indent=2).encode()


def v2_errors(call, theirs, ours):
    if call.path.startswith("/v2/") and theirs.message and ours.message:
        error = ours.body.get("error", "")
        # By now `longer_messages` has cut the cause off our message.
        theirs.body["error"] = error if error.startswith(ours.message.rstrip(".")) else ours.message


def v2_routes(call, theirs, ours):
    is_probe = re.fullmatch(r"/v2/.*/(live|ready)", call.path)
    if is_probe and theirs.status in (404, 501) and says(ours, 200, f"'{is_probe[1]}': True"):
        accept(theirs, ours)


def v2_metadata(call, theirs, ours):
    if says(theirs, 200, "'extenstion'") and list(ours.body) == ["name", "version", "extensions"]:
        accept(theirs, ours)


# Management


def openapi(call, theirs, ours):
    if all(isinstance(a.body, dict) and "openapi" in a.body for a in (theirs, ours)):
        ours.body["info"], ours.body["paths"] = theirs.body["info"], theirs.body["paths"]


def broken_json(call, theirs, ours):
    crashed = says(theirs, 500, "JsonSyntaxException") or says(theirs, 500, "NullPointerException")
    if crashed and says(ours, 400, "BadRequestException"):
        accept(theirs, ours)


def json_batch_delay(call, theirs, ours):
    for their_model, _ in described_models(theirs, ours):
        if their_model["maxBatchDelay"] == -10000:
            their_model["maxBatchDelay"] = 100


def yaml_timeouts(call, theirs, ours):
    for their_model, our_model in described_models(theirs, ours):
        if (their_model.get("startupTimeout"), our_model.get("startupTimeout")) == (120, 77):
            their_model["startupTimeout"] = 77


def yaml_workers(call, theirs, ours):
    if call.path.endswith("tuned.mar&initial_workers=2") and says(theirs, 200, "with 1 initial"):
        theirs.body["status"] = theirs.body["status"].replace("with 1", "with 2")


def no_archive(call, theirs, ours):
    if theirs.message == "Model name is not defined." and says(ours, 400, "no zip"):
        ours.body["message"] = theirs.message


def more_fields(call, theirs, ours):
    for their_fields, our_fields in [
        *described_models(theirs, ours),
        *described_workers(theirs, ours),
    ]:
        for added in our_fields.keys() - their_fields.keys():
            del our_fields[added]


def loading_worker(call, theirs, ours):
    for their_worker, our_worker in described_workers(theirs, ours):
        if their_worker["status"] == "UNLOADING" and our_worker["status"] in ("LOADING", "READY"):
            our_worker["status"] = "UNLOADING"


def without_nulls(document):
    def drop(fields):
        return {name: value for name, value in fields.items() if value is not None}

    return json.loads(json.dumps(document), object_hook=drop)


def customized_nulls(call, theirs, ours):
    for _, model in described_models(theirs, ours):
        if "customizedMetadata" in model:
            model["customizedMetadata"] = without_nulls(model["customizedMetadata"])


def shared_port(call, theirs, ours):
    if says(theirs, 404, "ResourceNotFound") and ours.descriptions:
        accept(theirs, ours)


def metrics_by_default(call, theirs, ours):
    if call.path == "/metrics" and theirs.body == b"" and says(ours, 200, "# TYPE Requests2XX"):
        theirs.body = ours.body


# Workflows


def workflow_gate(call, theirs, ours):
    if says(theirs, 404, "WorkflowNotFound") and says(ours, 405, "--enable-model-api"):
        accept(theirs, ours)


def workflow_nulls(call, theirs, ours):
    if call.path.startswith("/wfpredict/") and isinstance(ours.body, dict):
        ours.body = without_nulls(ours.body)


def workflow_ends(call, theirs, ours):
    an_array = says(theirs, 500, "[1,2]") and says(ours, 200, "'numbers': [1, 2]")
    no_json = says(theirs, 500, "malformed JSON") and says(ours, 500, "Error executing text")
    if an_array or no_json:
        accept(theirs, ours)


def node_failures(call, theirs, ours):
    if says(theirs, 500, "has failed to register. Failures: [") and ours.message:
        cause = theirs.message.partition("[")[2].rstrip("]")
        if cause in ours.message:
            ours.body["message"] = theirs.message
            ours.body.pop("traceback", None)


# Access


def no_key_needed(call, theirs, ours):
    harmless = says(ours, 200, "Healthy") or says(ours, 404, "ResourceNotFound")
    if says(theirs, 400, "InvalidKeyException") and harmless:
        accept(theirs, ours)


def bearer_case(call, theirs, ours):
    lower = call.headers.get("Authorization", "").startswith("bearer ")
    if lower and says(theirs, 400, "InvalidKeyException") and ours.status == 200:
        accept(theirs, ours)


def token_in_path(call, theirs, ours):
    if says(theirs, 400, "Token Authentication") and says(ours, 404, "Model not found: token"):
        accept(theirs, ours)


def token_errors(call, theirs, ours):
    named = says(ours, 400, "Parameter type must be") or says(ours, 404, "needs no keys")
    if named and theirs.status == ours.status:
        accept(theirs, ours)


def preflight(call, theirs, ours):
    asks = "Access-Control-Request-Method" in call.headers
    if asks and says(theirs, 200, "openapi") and (ours.status, ours.body) == (200, b""):
        accept(theirs, ours)


# Platforms


def alive(call, theirs, ours):
    if (call.method, call.path, theirs.status) == ("GET", "/", 405) and says(ours, 200, "alive"):
        accept(theirs, ours)
