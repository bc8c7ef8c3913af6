"""What both servers are asked under the usual settings. TorchServe has the answers.

A scenario is a name and its calls. Scenarios run in any order: one may register models, which
are removed after it, but must leave those of store.AT_START_UP as they were.
"""

import json

from oracle.calls import FORM, JSON, infer, manage, scrape, verbatim

MULTIPART = "multipart/form-data; boundary="


def show(*args, **options):
    return infer("POST /predictions/show", *args, **options)


def evaluate_header(name):
    expression = f"[context.get_request_header(0, '{name}')]"
    return infer("POST /predictions/evaluate", expression, headers={name: "True"})


def stream(*steps):
    """A step is a chunk's expression, or the final answer's."""
    *chunks, last = steps
    return evaluate(" or ".join([*(f"send(context, {chunk})" for chunk in chunks), f"[{last}]"]))


def multipart(*parts):
    """A part is its disposition's parameters, its content type or None, and its bytes."""
    body = b""
    for parameters, content_type, content in parts:
        head = f"--edge\r\nContent-Disposition: form-data; {parameters}\r\n"
        head += f"Content-Type: {content_type}\r\n" if content_type else ""
        body += head.encode() + b"\r\n" + content + b"\r\n"
    return show(body + b"--edge--\r\n", f"{MULTIPART}edge")


def evaluate(expression):
    return infer("POST /predictions/evaluate", expression, "text/plain")


def enveloped(envelope, document, path="/v1/models/enveloped:predict", content_type=JSON):
    return infer(f"POST {path}", json.dumps(document), content_type, {"envelope": envelope})


def tensors(*inputs, verb="infer"):
    """An input is its datatype, shape and data."""
    listed = [
        {"name": f"in{place}", "datatype": datatype, "shape": shape, "data": data}
        for place, (datatype, shape, data) in enumerate(inputs)
    ]
    return enveloped("kservev2", {"id": "mine", "inputs": listed}, f"/v2/models/enveloped/{verb}")


def register(query):
    return manage(f"POST /models?{query}")


def register_json(**fields):
    return manage("POST /models", json.dumps(fields), JSON)


PLAIN_1, PLAIN_2 = register("url=plain-1.mar"), register("url=plain-2.mar")
DESCRIBE, PREDICT = manage("GET /models/plain"), infer("POST /predictions/plain")
DESCRIBE_ALL, LIST = manage("GET /models/plain/all"), manage("GET /models")

ROUTES = {
    "ping": [infer("GET /ping")],
    "ping by POST": [infer("POST /ping")],
    "ping with a trailing slash": [infer("GET /ping/")],
    "unknown inference route": [infer("GET /nothing")],
    "unknown management route": [manage("GET /nothing")],
    "the inference port's root": [infer("GET /")],
    "the management port's root": [manage("GET /")],
    "management route on the inference port": [infer("GET /models")],
    "inference route on the management port": [manage("POST /predictions/show")],
    "wrong method on the list": [manage("PUT /models"), manage("DELETE /models")],
    "wrong method on a model": [manage("POST /models/show")],
    "OPTIONS on the root": [infer("OPTIONS /"), manage("OPTIONS /")],
    "api-description": [infer("GET /api-description"), manage("GET /api-description")],
    "api-description by POST": [infer("POST /api-description"), manage("POST /api-description")],
    "ping on the management port": [manage("GET /ping")],
    "ping with a query": [infer("GET /ping?a=1")],
    "list with a trailing slash": [manage("GET /models/"), manage("GET /models/show/")],
    "several trailing slashes": [infer("GET /ping//"), infer("POST /predictions/show//", "x")],
    "path in capitals": [infer("GET /PING"), infer("POST /predictions/SHOW")],
    "escaped path": [infer("POST /predictions/%73how", "x")],
    "metrics on the inference port": [infer("GET /metrics")],
    "token with tokens off": [manage("GET /token?type=inference")],
    "v2 health while it is off": [infer("GET /v2/health/live")],
    "metrics that match no name": [scrape("GET /metrics?name[]=absent")],
    "metrics": [scrape("GET /metrics")],
    "metrics by POST": [scrape("POST /metrics?name[]=absent")],
    "unknown metrics route": [scrape("GET /nothing")],
    "the metrics port's root": [scrape("GET /")],
}

POST = "POST /predictions/show HTTP/1.1\r\nHost: localhost\r\n"

MESSAGES = {
    "chunked upload": [
        verbatim(f"{POST}Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n")
    ],
    "100-continue": [show("abc", headers={"Expect": "100-continue"})],
    "HTTP/1.0": [verbatim("POST /predictions/show HTTP/1.0\r\nContent-Length: 1\r\n\r\nx")],
    "Connection: close": [infer("GET /ping", headers={"Connection": "close"})],
    "HEAD": [infer("HEAD /ping")],
    "bare line feeds": [verbatim("GET /ping HTTP/1.1\nHost: localhost\n\n")],
    "no Host": [verbatim("GET /ping HTTP/1.1\r\n\r\n")],
    "absolute URL": [verbatim("GET http://localhost/ping HTTP/1.1\r\nHost: localhost\r\n\r\n")],
    "repeated header": [verbatim(f"{POST}X-Mixed-Case: 1\r\nX-Mixed-Case: 2\r\n\r\n")],
    "header with spaces around it": [verbatim(f"{POST}X-Mixed-Case:   a b  \r\n\r\n")],
    "empty header": [show("x", headers={"X-Mixed-Case": ""})],
    "header in another case": [show("x", headers={"x-mixed-case": "lower"})],
    "the client's request id": [show("x", headers={"x-request-id": "mine"})],
    "the client's explain header": [show("x", headers={"explain": "True", "url_path": "mine"})],
    "the client's describe header": [evaluate_header("describe")],
    "long header": [show("x", headers={"X-Mixed-Case": "x" * 7000})],
    "header that is far too long": [show("x", headers={"X-Big": "x" * 100_000})],
    "length that is no number": [verbatim(f"{POST}Content-Length: many\r\n\r\n")],
    "two lengths": [verbatim(f"{POST}Content-Length: 1\r\nContent-Length: 2\r\n\r\nab")],
}

STREAMS = {
    "of text": [stream("'one '", "'two '", "'three'")],
    "of bytes": [stream("b'\\x00'", "b'\\xff'")],
    "of JSON": [stream("{'text': 'a'}", "[1]", "None")],
    "with an empty end": [stream("'all'", "''")],
    "of many chunks": [evaluate("[[send(context, str(n)) for n in range(200)] and 'end']")],
    "with its own headers": [
        evaluate(
            "context.set_response_content_type(0, 'text/event-stream') "
            "or context.set_response_header(0, 'X-Mine', 'v') or send(context, 'a') or ['b']"
        )
    ],
    "with its own status": [
        evaluate("context.set_response_status(202) or send(context, 'a') or ['b']")
    ],
    "with a header set too late": [
        evaluate("send(context, 'a') or context.set_response_header(0, 'X-Late', 'v') or ['b']")
    ],
    "that fails": [stream("'a'", "1 / 0"), evaluate("['next']")],
}

PREDICTIONS = {
    "raw body": [show(bytes(range(256)), "application/octet-stream")],
    "body with no type": [show(b"abc")],
    "empty body": [show()],
    "image body": [show(b"\x89PNG", "image/png")],
    "JSON object": [show('{"a": [1, 2.5, null, true], "b": "é"}', JSON)],
    "JSON scalar": [show("12", JSON)],
    "JSON with a charset": [show("[1]", f"{JSON}; charset=utf-8")],
    "JSON that is broken": [show("{broken", JSON)],
    "JSON that is empty": [show("", JSON)],
    "JSON by suffix": [show("{}", "application/problem+json")],
    "text": [show("héllo", "text/plain")],
    "text of another kind": [show("a,b", "text/csv; charset=utf-8")],
    "text that is not UTF-8": [show(b"\xff\xfe", "text/plain")],
    "form": [show("a=1&b=two+words&c=%C3%A9%26", FORM)],
    "form with an empty field": [show("a=&b=1", FORM)],
    "form with a repeated field": [show("a=1&a=2", FORM)],
    "form that is really JSON": [show('{"a": 1}', FORM)],
    "form that is empty": [show("", FORM)],
    "multipart field": [multipart(('name="data"', None, b"value"))],
    "multipart field with a type": [multipart(('name="data"', JSON, b"[1]"))],
    "multipart file": [multipart(('name="data"; filename="x"', "image/png", b"\x00\r\n\xff"))],
    "multipart file with no type": [multipart(('name="data"; filename="x"', None, b"abc"))],
    "multipart file of JSON": [multipart(('name="data"; filename="x"', JSON, b"[1]"))],
    "multipart file that is empty": [multipart(('name="data"; filename="x"', "image/png", b""))],
    "multipart file that is large": [
        multipart(('name="data"; filename="x"', "image/png", b"0123456789" * 20000))
    ],
    "multipart of several parts": [
        multipart(
            ('name="a"', None, b"1"), ('name="b"; filename="x"', "text/plain; charset=utf-8", b"2")
        )
    ],
    "multipart with a repeated name": [
        multipart(('name="a"', None, b"1"), ('name="a"', None, b"2"))
    ],
    "form with a bad escape": [show("a=%zz", FORM)],
    "form with base64": [show("a=aGk=&b=aA==", FORM)],
    "form with a charset": [show("a=%C3%A9", f"{FORM}; charset=UTF-8")],
    "JSON in capitals": [show("[1]", "Application/JSON")],
    "JSON with a byte order mark": [show(b"\xef\xbb\xbf[1]", JSON)],
    "multipart that is cut short": [
        show('--b\r\nContent-Disposition: form-data; name="a"\r\n\r\nhalf', f"{MULTIPART}b")
    ],
    "multipart with no parts": [multipart()],
    "multipart field that is empty": [multipart(('name="data"', None, b""))],
    "multipart with a name that is no ASCII": [multipart(('name="é"', None, "é".encode()))],
    "request header": [show("x", headers={"X-Mixed-Case": "kept"})],
    "request that is too large": [show(b"x" * 6553501)],
    "query is not an input": [infer("POST /predictions/show?a=1", "x")],
    "predict by PUT": [infer("PUT /predictions/show", "x")],
    "predict by GET": [infer("GET /predictions/show")],
    "predict with a trailing slash": [infer("POST /predictions/show/", "x")],
    "predict with more path": [infer("POST /predictions/show/1.0/v1/chat", "x")],
    "default version": [infer("POST /predictions/versioned")],
    "named versions": [infer(f"POST /predictions/versioned/{v}") for v in ("1.0", "2.0")],
    "unknown version": [infer("POST /predictions/versioned/3.0")],
    "unknown model": [infer("POST /predictions/absent"), infer("POST /predictions/absent/1.0")],
    "no model named": [infer("POST /predictions")],
    "no worker": [PLAIN_1, PREDICT, infer("POST /predictions/plain/1.0")],
}

OTHER_ROUTES = {
    "explanations": [infer(f"POST /explanations/show{rest}", "x") for rest in ("", "/1.0/a/b")],
    "explanations of an unknown model": [infer("POST /explanations/absent")],
    "v1": [infer(f"POST /v1/models/show:{verb}", "[1]", JSON) for verb in ("predict", "explain")],
    "v1 with a form": [infer("POST /v1/models/show:predict", "a=1", FORM)],
    "v1 with an unknown model": [infer("POST /v1/models/absent:predict")],
    "v1 status": [manage("GET /v1/models/show"), PLAIN_1, manage("GET /v1/models/plain")],
    "v1 status of an unknown model": [manage("GET /v1/models/absent")],
    "v2": [infer(f"POST /v2/models/show/{verb}", "[1]", JSON) for verb in ("infer", "explain")],
    "v2 by PUT": [infer("PUT /v2/models/show/infer", "x")],
    "invocations by query": [infer("POST /invocations?model_name=show&a=1+2&a=%C3%A9&b", "x")],
    "invocations by form": [infer("POST /invocations?a=1", "model_name=show&a=2", FORM)],
    "invocations with no name": [infer("POST /invocations", "x")],
    "invocations with an unknown name": [infer("POST /invocations?model_name=absent")],
    "invoke": [infer("POST /models/show/invoke?a=1", "x", "text/plain")],
    "legacy predict": [infer("POST /show/predict?a=1", "x"), infer("GET /show/predict?body=1")],
    "legacy predict with a version": [infer(f"POST /versioned/{v}/predict") for v in ("2.0", "3")],
    "legacy predict with an unknown model": [infer("POST /absent/predict")],
    "OPTIONS": [infer("OPTIONS /predictions/show"), manage("OPTIONS /models/versioned/2.0")],
    "OPTIONS on an unknown model": [
        infer("OPTIONS /predictions/absent"),
        manage("OPTIONS /models/absent"),
    ],
}

ENVELOPES = {
    "body": [enveloped("body", {"a": 1}), enveloped("body", "x", content_type="image/png")],
    "json": [enveloped("json", {"instances": [[1, 2], "é", 3]})],
    "json with base64": [
        enveloped("json", {"instances": [{"b64": "aGk="}, {"image": {"b64": "AP8="}, "n": 1}]})
    ],
    "json explanation": [enveloped("json", {"instances": [1]}, "/explanations/enveloped")],
    "json with no instances": [enveloped("json", {"instances": []}), enveloped("json", {"a": 1})],
    "kserve": [enveloped("kserve", {"instances": [{"data": {"b64": "aGk="}}, 2]})],
    "kserve from bytes": [enveloped("kserve", {"instances": [1]}, content_type="image/png")],
    "kserve explanation": [enveloped("kserve", {"instances": [1]}, "/v1/models/enveloped:explain")],
    "kserve with no instances": [enveloped("kserve", {"a": 1})],
    "kservev2": [tensors(("FP32", [2], [1.5, 2.0]), ("INT32", [-1], [1]), ("BOOL", [1], [True]))],
    "kservev2 text": [tensors(("BYTES", [-1], ["é"]))],
    "kservev2 matrix": [tensors(("INT64", [2, 3], [1, 2, 3, 4, 5, 6]))],
    "kservev2 explanation": [tensors(("FP32", [1], [0.5]), verb="explain")],
}

ANSWERS = {
    "bytes": [evaluate("[b'\\x00\\xff']")],
    "str": [evaluate("['é \"']")],
    "empty": [evaluate("['']")],
    "None": [evaluate("[None]")],
    "nested": [evaluate("[{'a': [1, 2.5, float('nan')], 'b': 'é', 'c': {}}]")],
    "own status": [evaluate("context.set_response_status(418, 'Teapot') or ['short']")],
    "own content type": [evaluate("context.set_response_content_type(0, 'text/csv') or ['a,b']")],
    "own header": [evaluate("context.set_response_header(0, 'X-Mine', 'a b') or ['x']")],
    "own Cache-Control": [
        evaluate("context.set_response_header(0, 'Cache-Control', 'max-age=9') or ['x']")
    ],
    "own 413": [evaluate("context.set_response_status(413) or ['x']")],
    "own redirect": [
        evaluate(
            "context.set_all_response_status(302) "
            "or context.set_response_header(0, 'Location', '/ping') or ['']"
        )
    ],
    "no content": [evaluate("context.set_response_status(204) or ['']")],
    "array": [evaluate("[__import__('array').array('i', [1])]")],
    "PredictionException with 413": [evaluate("throw(PredictionException('too big', 413))")],
    "exception that speaks of CUDA": [evaluate("throw(ValueError('no CUDA here'))")],
    "not a list": [evaluate("'text'")],
    "too many": [evaluate("[1, 2]")],
    "not serialisable": [evaluate("[object()]")],
    "exception": [evaluate("1 / 0")],
    "PredictionException": [evaluate("throw(PredictionException('no good', 422))")],
    "MemoryError": [evaluate("throw(MemoryError())")],
    "worker dies": [evaluate("os._exit(1)"), evaluate("['back again']")],
}

REGISTER = {
    "with no workers": [PLAIN_1, DESCRIBE, LIST],
    "with a worker": [register("url=plain-1.mar&initial_workers=1"), DESCRIBE, PREDICT],
    "without waiting": [register("url=plain-1.mar&initial_workers=1&synchronous=false"), PREDICT],
    "under another name": [
        register("url=plain-1.mar&model_name=other"),
        manage("GET /models/other"),
    ],
    "with settings": [
        register(
            "url=plain-1.mar&batch_size=8&max_batch_delay=5&response_timeout=9&startup_timeout=11"
        ),
        DESCRIBE,
    ],
    "with a number that is none": [register("url=plain-1.mar&batch_size=many"), DESCRIBE],
    "with YAML": [register("url=tuned.mar"), manage("GET /models/tuned")],
    "with YAML and settings": [register("url=tuned.mar&batch_size=2"), manage("GET /models/tuned")],
    "with YAML and a timeout": [
        register("url=tuned.mar&startup_timeout=77"),
        manage("GET /models/tuned"),
    ],
    "with YAML and workers": [register("url=tuned.mar&initial_workers=2")],
    "by JSON": [
        register_json(url="plain-1.mar", batch_size=2, max_batch_delay=3, initial_workers=1),
        DESCRIBE,
        PREDICT,
    ],
    "by JSON with defaults": [register_json(url="plain-1.mar"), DESCRIBE],
    "by JSON with no url": [register_json(model_name="plain")],
    "by JSON that is broken": [manage("POST /models", "{broken", JSON)],
    "twice": [PLAIN_1, PLAIN_1, DESCRIBE_ALL],
    "two versions": [PLAIN_2, PLAIN_1, DESCRIBE, DESCRIBE_ALL, LIST],
    "no url": [manage("POST /models")],
    "empty url": [register("url=")],
    "missing archive": [register("url=absent.mar")],
    "relative path": [register("url=../store/plain-1.mar")],
    "not a zip": [register("url=not-a-zip.mar")],
    "no name": [register("url=nameless.mar")],
    "bad manifest": [register("url=bad-manifest.mar")],
    "unknown runtime": [register("url=plain-1.mar&runtime=cobol")],
    "with another handler": [
        register("url=plain-1.mar&handler=absent.py&initial_workers=1"),
        LIST,
    ],
    "with a runtime": [register("url=plain-1.mar&runtime=python"), DESCRIBE],
    "with a response timeout": [
        register("url=slow.mar&initial_workers=1&response_timeout=1"),
        infer("POST /predictions/slow", "__import__('time').sleep(60)"),
    ],
    "a folder": [register("url=folder&initial_workers=1"), infer("POST /predictions/folder")],
    "by JSON that is empty": [manage("POST /models", "", JSON)],
    "by a form": [manage("POST /models", "url=plain-1.mar", FORM), LIST],
    "handler that runs out of memory": [register("url=greedy.mar&initial_workers=1")],
    "handler that cannot load": [register("url=unloadable.mar&initial_workers=1"), LIST],
}

LISTING = {
    "all": [LIST],
    "pages": [manage(f"GET /models?limit=2&next_page_token={token}") for token in (0, 1, 2, 3, 9)],
    "limit of zero": [manage("GET /models?limit=0")],
    "limit out of range": [manage(f"GET /models?limit={limit}") for limit in (-1, 101, "x")],
    "token out of range": [manage(f"GET /models?next_page_token={token}") for token in (-1, "x")],
}

DESCRIPTION = {
    "default version": [manage("GET /models/versioned")],
    "named version": [manage("GET /models/versioned/2.0")],
    "all versions": [manage("GET /models/versioned/all")],
    "customized": [manage("GET /models/show?customized=true")],
    "customized with no object": [manage("GET /models/versioned/2.0?customized=true")],
    "customized for all versions": [manage("GET /models/versioned/all?customized=true")],
    "customized with no worker": [PLAIN_1, manage("GET /models/plain?customized=true")],
    "customized by a handler that fails": [manage("GET /models/evaluate?customized=true")],
    "unknown version": [manage("GET /models/versioned/3.0")],
    "unknown model": [manage("GET /models/absent"), manage("GET /models/absent/all")],
}

SCALE = {
    "up and down": [
        PLAIN_1,
        manage("PUT /models/plain?min_worker=2&synchronous=true"),
        DESCRIBE,
        PREDICT,
        manage("PUT /models/plain?min_worker=0&synchronous=true"),
        DESCRIBE,
        PREDICT,
    ],
    "without waiting": [PLAIN_1, manage("PUT /models/plain"), DESCRIBE, PREDICT],
    "a version": [
        PLAIN_1,
        PLAIN_2,
        manage("PUT /models/plain/2.0?min_worker=1&max_worker=3&synchronous=true"),
        DESCRIBE_ALL,
    ],
    "max below min": [PLAIN_1, manage("PUT /models/plain?min_worker=2&max_worker=1"), DESCRIBE],
    "a version in the query": [
        PLAIN_1,
        PLAIN_2,
        manage("PUT /models/plain?model_version=2.0&min_worker=1&synchronous=true"),
        DESCRIBE_ALL,
    ],
    "unknown version": [PLAIN_1, manage("PUT /models/plain/3.0")],
    "unknown model": [manage("PUT /models/absent")],
}

SET_DEFAULT = {
    "to another version": [
        PLAIN_1,
        register("url=plain-2.mar&initial_workers=1"),
        manage("PUT /models/plain/2.0/set-default"),
        DESCRIBE,
        LIST,
        PREDICT,
    ],
    "unknown version": [manage("PUT /models/versioned/3.0/set-default")],
    "unknown model": [manage("PUT /models/absent/1.0/set-default")],
}

UNREGISTER = {
    "the only version": [PLAIN_1, manage("DELETE /models/plain"), DESCRIBE, PREDICT, LIST],
    "and register again": [PLAIN_1, manage("DELETE /models/plain/1.0"), PLAIN_1],
    "one of two versions": [PLAIN_1, PLAIN_2, manage("DELETE /models/plain/2.0"), DESCRIBE_ALL],
    "the default of two versions": [
        PLAIN_1,
        PLAIN_2,
        manage("DELETE /models/plain/1.0"),
        manage("DELETE /models/plain"),
    ],
    "unknown version": [PLAIN_1, manage("DELETE /models/plain/3.0")],
    "unknown model": [manage("DELETE /models/absent")],
}

SCENARIOS = {
    f"{group}: {name}": calls
    for group, table in {
        "route": ROUTES,
        "message": MESSAGES,
        "stream": STREAMS,
        "predict": PREDICTIONS,
        "other route": OTHER_ROUTES,
        "envelope": ENVELOPES,
        "answer": ANSWERS,
        "register": REGISTER,
        "list": LISTING,
        "describe": DESCRIPTION,
        "scale": SCALE,
        "set-default": SET_DEFAULT,
        "unregister": UNREGISTER,
    }.items()
    for name, calls in table.items()
}
