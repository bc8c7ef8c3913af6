"""Where torchd means to answer otherwise than TorchServe. Anything else is a fault.

A rule gets both answers. If they differ in just its way, it rewrites one to match the other.
"""

import json
import math
import re
from dataclasses import dataclass


@dataclass
class Answer:
    status: int
    content_type: str | None
    # Parsed if it is typed as JSON, else the exact bytes.
    body: object

    @property
    def message(self):
        return self.body.get("message") if isinstance(self.body, dict) else None

    @property
    def descriptions(self):
        return self.body if isinstance(self.body, list) else []


def described_models(theirs, ours):
    return list(zip(theirs.descriptions, ours.descriptions, strict=False))


def described_workers(theirs, ours):
    for their_model, our_model in described_models(theirs, ours):
        yield from zip(their_model["workers"], our_model["workers"], strict=False)


def an_error_goes_on_to_give_its_cause(theirs, ours):
    if theirs.message and ours.message and ours.message.startswith(theirs.message.rstrip(".")):
        ours.body["message"] = theirs.message
        ours.body.pop("traceback", None)


def broken_json_is_the_clients_fault(theirs, ours):
    if theirs.message and theirs.body["type"] == "JsonSyntaxException" and ours.status == 400:
        theirs.status = 400
        theirs.body = {"code": 400, "type": "BadRequestException", "message": ours.message}


def describe_has_more_fields(theirs, ours):
    for their_fields, our_fields in [
        *described_models(theirs, ours),
        *described_workers(theirs, ours),
    ]:
        for added in our_fields.keys() - their_fields.keys():
            del our_fields[added]


def a_loading_worker_is_not_called_unloading(theirs, ours):
    for their_worker, our_worker in described_workers(theirs, ours):
        if their_worker["status"] == "UNLOADING" and our_worker["status"] in ("LOADING", "READY"):
            our_worker["status"] = "UNLOADING"


def each_server_has_processes_of_its_own(theirs, ours):
    for their_worker, our_worker in described_workers(theirs, ours):
        for name in ("id", "pid", "startTime", "memoryUsage"):
            if type(our_worker.get(name)) is type(their_worker[name]):
                our_worker[name] = their_worker[name]


def a_413_names_the_limit(theirs, ours):
    if (theirs.status, theirs.body) == (413, b"") and "max_request_size" in (ours.message or ""):
        ours.content_type, ours.body = theirs.content_type, theirs.body


def registering_by_json_has_the_usual_batch_delay(theirs, ours):
    for their_model, _ in described_models(theirs, ours):
        if their_model["maxBatchDelay"] == -10000:
            their_model["maxBatchDelay"] = 100


def a_model_with_no_workers_is_not_blamed_on_sequences(theirs, ours):
    if theirs.message:
        theirs.body["message"] = theirs.message.partition(" If this is a sequence inference")[0]


def a_model_with_no_workers_is_named_without_a_stray_quote(theirs, ours):
    if theirs.message:
        theirs.body["message"] = re.sub(r' Version \S+"(?= has no worker)', "", theirs.message)


def a_file_that_is_no_archive_is_not_called_nameless(theirs, ours):
    if theirs.message == "Model name is not defined." and "no zip" in (ours.message or ""):
        ours.body["message"] = theirs.message


def each_server_has_an_openapi_document_of_its_own(theirs, ours):
    if all(isinstance(a.body, dict) and "openapi" in a.body for a in (theirs, ours)):
        ours.body["info"], ours.body["paths"] = theirs.body["info"], theirs.body["paths"]


def a_malformed_envelope_is_the_clients_fault(theirs, ours):
    if theirs.status == 503 and (ours.message or "").startswith("The body must be JSON such as"):
        theirs.status = 400
        theirs.body = {"code": 400, "type": "BadRequestException", "message": ours.message}


def a_v2_output_keeps_its_shape(theirs, ours):
    if isinstance(ours.body, bytes) and b'"outputs": [' in ours.body:
        document = json.loads(ours.body)
        for output in document["outputs"]:
            output["shape"] = [math.prod(output["shape"])]
        ours.body = json.dumps(document, indent=2).encode()


def customized_metadata_keeps_its_nulls(theirs, ours):
    def without_nulls(fields):
        return {name: value for name, value in fields.items() if value is not None}

    for _, model in described_models(theirs, ours):
        if "customizedMetadata" in model:
            text = json.dumps(model["customizedMetadata"])
            model["customizedMetadata"] = json.loads(text, object_hook=without_nulls)


DIFFERENCES = [
    customized_metadata_keeps_its_nulls,
    each_server_has_an_openapi_document_of_its_own,
    a_malformed_envelope_is_the_clients_fault,
    a_v2_output_keeps_its_shape,
    a_model_with_no_workers_is_not_blamed_on_sequences,
    a_model_with_no_workers_is_named_without_a_stray_quote,
    a_file_that_is_no_archive_is_not_called_nameless,
    an_error_goes_on_to_give_its_cause,
    broken_json_is_the_clients_fault,
    describe_has_more_fields,
    a_loading_worker_is_not_called_unloading,
    each_server_has_processes_of_its_own,
    a_413_names_the_limit,
    registering_by_json_has_the_usual_batch_delay,
]
