"""The settings that are one for a whole server. Each setup is a pair of servers of its own."""

import json
from dataclasses import dataclass, field

from oracle import scenarios, workflows
from oracle.calls import FORM, JSON, infer, manage, scrape, verbatim
from oracle.store import AT_START_UP

OPEN = ("--disable-token-auth", "--enable-model-api")


@dataclass(frozen=True)
class Setup:
    scenarios: dict
    models: list[str]
    # A value may name the server's first port, as {port}, and the folder of test keys, as {pem}.
    settings: dict[str, object] = field(default_factory=dict)
    flags: tuple[str, ...] = OPEN
    # Inference and management on one port.
    shared: bool = False
    # The environment of torchd's workers.
    python: str = "bare"


def key(name):
    return {"Authorization": f"Bearer {{{name}}}"}


def predict(*args, headers=(), **options):
    headers = {**key("inference"), **dict(headers)}
    return infer("POST /predictions/evaluate", *args, headers=headers, **options)


def predict_with(authorization):
    return predict("['x']", headers={"Authorization": authorization})


def sized(total):
    return "['x']".ljust(total)


def chunked(body):
    head = "POST /ping HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
    return verbatim(f"{head}{len(body):x}\r\n{body}\r\n0\r\n\r\n")


def rows(document, path="/predictions/rows", content_type=JSON):
    return infer(f"POST {path}", json.dumps(document), content_type)


def tensor(name, datatype, shape, data):
    return {"name": name, "datatype": datatype, "shape": shape, "data": data}


def v2(*inputs, verb="infer"):
    return rows({"id": "mine", "inputs": inputs}, f"/v2/models/rows/{verb}")


TOKENS = {
    "the inference key": [predict("['x']"), infer("GET /ping", headers=key("inference"))],
    "the management key": [manage("GET /models", headers=key("management"))],
    "no key": [infer("POST /predictions/evaluate", "['x']"), manage("GET /models")],
    "a wrong key": [predict_with("Bearer 12345678")],
    "the other port's key": [
        predict_with("Bearer {management}"),
        manage("GET /models", headers=key("inference")),
    ],
    "the API key on other routes": [
        predict_with("Bearer {API}"),
        manage("GET /models", headers=key("API")),
    ],
    "a key with no scheme": [predict_with("{inference}"), predict_with("Bearer")],
    "a scheme in lower case": [predict_with("bearer {inference}")],
    "ping with no key": [infer("GET /ping")],
    "an unknown model with no key": [infer("POST /predictions/absent")],
    "an unknown route with no key": [infer("GET /nothing"), manage("GET /nothing")],
    "api-description with no key": [infer("GET /api-description"), manage("OPTIONS /")],
    "metrics with no key": [scrape("GET /metrics?name[]=absent")],
    "renewing the inference key": [
        manage("GET /token?type=inference", headers=key("API")),
        predict_with("Bearer {former_inference}"),
        predict("['x']"),
    ],
    "renewing the management key": [
        manage("POST /token?type=management", headers=key("API")),
        manage("GET /models", headers=key("former_management")),
        manage("GET /models", headers=key("management")),
    ],
    "renewing with another key": [manage("GET /token?type=inference", headers=key("management"))],
    "renewing no kind of key": [
        manage(f"GET /token{query}", headers=key("API")) for query in ("", "?type=other")
    ],
    "a model whose name starts with token": [
        manage("GET /models/tokenizer", headers=key("management"))
    ],
    "no model API": [
        manage("POST /models?url=plain-1.mar", headers=key("management")),
        manage("DELETE /models/evaluate", headers=key("management")),
    ],
    "a workflow with no key": [infer("POST /wfpredict/absent"), manage("GET /workflows")],
    "workflows with no model API": [
        manage("POST /workflows?url=absent.war", headers=key("management")),
        manage("DELETE /workflows/absent", headers=key("management")),
    ],
    "scaling with no model API": [
        manage("PUT /models/evaluate?min_worker=1&synchronous=true", headers=key("management"))
    ],
    "invocations with the only model": [
        infer("POST /invocations", "['x']", headers=key("inference"))
    ],
}

ORIGIN = {"Origin": "https://app.example"}
PREFLIGHT = {**ORIGIN, "Access-Control-Request-Method": "POST"}

CORS = {
    "a prediction": [infer("POST /predictions/evaluate", "['x']", headers=ORIGIN)],
    "another origin": [infer("GET /ping", headers={"Origin": "https://other.example"})],
    "an error": [infer("POST /predictions/absent", headers=ORIGIN)],
    "a stream": [scenarios.stream("'a'", "'b'")],
    "the other ports": [manage("GET /models"), scrape("GET /metrics?name[]=absent")],
    "a preflight": [infer("OPTIONS /predictions/evaluate", headers=PREFLIGHT)],
}

LIMITS = {
    "a request at the limit": [infer("POST /predictions/evaluate", sized(1000))],
    "a request over the limit": [infer("POST /predictions/evaluate", sized(1001))],
    "a chunked request at the limit": [chunked(sized(1000))],
    "a chunked request over the limit": [chunked(sized(1001))],
    "a request that asks leave to exceed it": [
        infer("POST /ping", headers={"Content-Length": "1001", "Expect": "100-continue"})
    ],
    "a registration over the limit": [manage("POST /models", sized(1001), JSON)],
    "a response at the limit": [scenarios.evaluate("['x' * 2000]")],
    "a response over the limit": [scenarios.evaluate("['x' * 2001]"), scenarios.evaluate("['x']")],
    "a stream over the limit in all": [scenarios.stream("'a' * 1500", "'b' * 1500")],
    "input that is not decoded": [
        infer("POST /predictions/show", "[1]", JSON),
        infer("POST /predictions/show", "é", "text/plain"),
    ],
}

BODY_ENVELOPE = {
    "JSON": [rows({"a": 1})],
    "bytes": [rows("x", content_type="image/png")],
    "a form's data": [infer("POST /predictions/rows", "data=1&other=2", FORM)],
}

JSON_ENVELOPE = {
    "instances": [rows({"instances": [[1, 2], "é"]})],
    "base64": [rows({"instances": [{"b64": "aGk="}, {"image": {"b64": "AP8="}}]})],
    "on the v1 route": [rows({"instances": [1]}, "/v1/models/rows:predict")],
    "no instances": [rows({"instances": []}), rows([1])],
}

KSERVE_ENVELOPE = {
    "predict": [rows({"instances": [{"data": [1]}, 2]}, "/v1/models/rows:predict")],
    "explain": [rows({"instances": [1]}, "/v1/models/rows:explain")],
    "on the usual route": [rows({"instances": [1]}, content_type="image/png")],
    "no instances": [rows({"a": 1}, "/v1/models/rows:predict")],
    "status on the shared port": [manage("GET /v1/models/rows")],
    "management on the shared port": [manage("GET /models"), manage("GET /models/rows")],
    "a version on the shared port": [manage("GET /models/rows/1.0")],
    "metrics on the shared port": [infer("GET /metrics?name[]=absent")],
}

KSERVEV2_ENVELOPE = {
    "infer": [v2(tensor("a", "FP32", [2], [1.5, 2.0]), tensor("b", "INT64", [1], [7]))],
    "a matrix": [v2(tensor("a", "INT32", [2, 2], [1, 2, 3, 4]))],
    "text": [v2(tensor("a", "BYTES", [-1], ["é"]))],
    "explain": [v2(tensor("a", "BOOL", [1], [True]), verb="explain")],
    "no inputs": [rows({"id": "mine"}, "/v2/models/rows/infer")],
    "an unknown model": [rows({}, "/v2/models/absent/infer")],
    "health": [infer("GET /v2/health/live"), infer("GET /v2/health/ready")],
    "the server's metadata": [infer("GET /v2")],
    "a model's readiness": [infer("GET /v2/models/rows/ready")],
    "a version": [infer("GET /v2/models/rows/versions/1.0/ready")],
}

TLS = {
    "a prediction": [infer("POST /predictions/evaluate", "['x']")],
    "a stream": [scenarios.stream("'a'", "'b'")],
    "plain HTTP": [verbatim("GET /ping HTTP/1.1\r\nHost: localhost\r\n\r\n")],
}


def order(model, sequence=None, **fields):
    headers = {"ts_request_sequence_id": sequence} if sequence else {}
    return infer(f"POST /predictions/{model}", json.dumps(fields), JSON, headers)


def with_model(name, *calls):
    """Loading is the cost here, so a mode's calls share one scenario."""
    return [
        manage(f"POST /models?url={name}.mar&initial_workers=1"),
        manage(f"GET /models/{name}"),
        *calls,
    ]


SCHEDULING = {
    "continuous batching": with_model(
        "steps",
        order("steps", steps=5),
        order("steps"),
        order("steps", steps=3, no_criteria=True),
        order("steps", steps=3, raise_at=0),
        order("steps", steps=2),
    ),
    "sequences": with_model(
        "sequences",
        *(order("sequences", name, add=2) for name in "abab"),
        order("sequences", add=1),
        order("sequences", "one too many", add=1),
        *(order("sequences", "a", add=number) for number in ("text", 1)),
    ),
    "sequences of steps": with_model(
        "talks",
        order("talks", "a", steps=2),
        order("talks", "a", steps=2, closes=True),
        order("talks", "b", steps=3),
    ),
    "a ticket": with_model("tickets", infer("POST /predictions/tickets", "['x']")),
    "no ticket while the model loads": [
        manage("POST /models?url=no-ticket.mar&initial_workers=1&synchronous=false"),
        infer("POST /predictions/no-ticket"),
    ],
    "async": with_model(
        "async",
        order("async", tag="mine"),
        order("async", chunks=["a", "b"]),
        order("async", set="go"),
        order("async", wait="go"),
        order("async", **{"raise": "bad"}),
        order("async"),
    ),
    "two ranks": [
        manage("GET /models/ranks"),
        order("ranks", n=5),
        order("ranks"),
        order("ranks", n=2),
    ],
}


def prefixed(prefix, table):
    return {f"{prefix}: {name}": calls for name, calls in table.items()}


SETUPS = {
    "usual": Setup(scenarios.SCENARIOS, AT_START_UP),
    "workflows": Setup(workflows.SCENARIOS, ["show.mar"]),
    "tokens": Setup(TOKENS, ["evaluate.mar"], flags=()),
    "tight": Setup(
        {**prefixed("CORS", CORS), **LIMITS},
        ["evaluate.mar", "show.mar"],
        {
            "cors_allowed_origin": "https://app.example",
            "cors_allowed_methods": "GET, POST",
            "cors_allowed_headers": "X-Mine",
            "max_request_size": 1000,
            "max_response_size": 2000,
            "decode_input_request": "false",
        },
    ),
    "default workers": Setup(
        {
            f"registering {name}": [manage(f"POST /models?url={name}"), manage("GET /models/plain")]
            for name in ("plain-1.mar", "plain-1.mar&initial_workers=0")
        },
        ["show.mar"],
        {"default_workers_per_model": 1},
    ),
    "TLS": Setup(
        TLS,
        ["evaluate.mar"],
        {
            "inference_address": "https://127.0.0.1:{port}",
            "private_key_file": "{pem}/a.key",
            "certificate_file": "{pem}/a.crt",
        },
    ),
    "modes": Setup(SCHEDULING, ["ranks.mar"], python="torch"),
    "body": Setup(BODY_ENVELOPE, ["rows.mar"], {"service_envelope": "body"}),
    "json": Setup(JSON_ENVELOPE, ["rows.mar"], {"service_envelope": "json"}),
    "kserve": Setup(
        KSERVE_ENVELOPE,
        ["rows.mar"],
        {"service_envelope": "kserve", "management_address": "http://127.0.0.1:{port}"},
        shared=True,
    ),
    "kservev2": Setup(
        KSERVEV2_ENVELOPE,
        ["rows.mar"],
        {"service_envelope": "kservev2", "ts_open_inference_protocol": "true"},
    ),
}
