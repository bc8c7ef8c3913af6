"""The workflows of the store, and the scenarios that use them."""

from harness.workflows import write_war

from oracle.calls import FORM, JSON, infer, manage

FUNCTIONS = """
    def first(data, context):
        return data and [{"row": {key: repr(value) for key, value in sorted(data[0].items())}}]

    def last(data, context):
        return first(data, context)

    def sparse(data, context):
        return data and [{"kept": 1, "absent": None}]

    def text(data, context):
        return data and ["no JSON"]

    def numbers(data, context):
        return data and [[1, 2]]

    def passing(data, context):
        return data and [data[0]["body"]]
"""

_SHOW = "models: {m: {url: show.mar}}\n"
_SPECS = {
    "chain": f"{_SHOW}dag: {{first: [m], m: [last]}}",
    "diamond": "models: {b: {url: show.mar}, a: {url: plain-1.mar}}\n"
    "dag: {first: [b, a], a: [last], b: [last]}",
    "lone": f"{_SHOW}dag: {{m: []}}",
    "forks": f"{_SHOW}dag: {{first: [m, last]}}",
    "sparse": f"{_SHOW}dag: {{m: [sparse, last]}}",
    "text": f"{_SHOW}dag: {{m: [text, last]}}",
    "numbers": f"{_SHOW}dag: {{m: [numbers, last]}}",
    "judge": "models: {timeout-ms: 2000, retry-attempts: 0, m: {url: evaluate.mar}}\n"
    "dag: {m: [passing]}",
    "settings": """
        models:
          early: {url: plain-1.mar}
          max-workers: 2
          batch-size: 3
          max-batch-delay: 7
          late: {url: plain-1.mar}
          own: {url: plain-1.mar, max-workers: 1, batch-size: 5}
        dag: {early: [late], late: [own]}
    """,
    "two-starts": f"{_SHOW}dag: {{first: [m], text: [m]}}",
    "no-start": f"{_SHOW}dag: {{first: [m], m: [first]}}",
    "cycle": f"{_SHOW}dag: {{first: [m], m: [last], last: [m]}}",
    "self-loop": f"{_SHOW}dag: {{first: [m], m: [m]}}",
    "edge-twice": f"{_SHOW}dag: {{first: [m, m]}}",
    "no-yaml": "models: [",
    "no-archive": "models: {m: {url: absent.mar}}\ndag: {first: [m]}",
    "unloadable": "models: {m: {url: unloadable.mar}}\ndag: {first: [m]}",
}


def write_workflows(store):
    for name, spec in _SPECS.items():
        write_war(store / f"{name}.war", spec, FUNCTIONS)


def register(name, query=""):
    return manage(f"POST /workflows?url={name}.war{query}")


def run(name, *args, **options):
    return infer(f"POST /wfpredict/{name}", *args, **options)


def using(name, *calls):
    return [register(name), *calls, manage(f"DELETE /workflows/{name}")]


def judge(expression):
    return run("judge", expression)


SCENARIOS = {
    "a chain": using(
        "chain",
        run("chain", '{"a": 1}', JSON, headers={"X-Mixed-Case": "seen"}),
        run("chain", "a=1&b=2", FORM),
        infer("GET /wfpredict/chain"),
        infer("PUT /wfpredict/chain?ignored=1", "text", "text/plain"),
        infer("POST /wfpredict/chain/more", "x"),
    ),
    "a join": using("diamond", run("diamond", "x"), manage("GET /workflows/diamond")),
    "one node": using("lone", run("lone", "[1]", JSON), manage("GET /workflows/lone")),
    "several ends": using("forks", run("forks", "x")),
    "an end with a null": using("sparse", run("sparse", "x")),
    "an end that is no JSON": using("text", run("text", "x")),
    "an end that is an array": using("numbers", run("numbers", "x")),
    "failures": using(
        "judge",
        judge("throw(ValueError('no'))"),
        judge("throw(PredictionException('no', 422))"),
        judge("context.set_response_status(404, 'no', 0) or ['[]']"),
        judge("[__import__('time').sleep(3)]"),
    ),
    "nodes as models": using(
        "chain",
        manage("GET /models"),
        manage("GET /models/chain__m"),
        manage("GET /models/chain__first"),
        infer("POST /predictions/chain__first", "x"),
    ),
    "settings": using(
        "settings",
        manage("GET /workflows/settings"),
        *(manage(f"GET /models/settings__{node}") for node in ("early", "late", "own")),
    ),
    "listing": using(
        "lone",
        register("lone", "&workflow_name=another"),
        register("lone"),
        *(
            manage(f"GET /workflows{query}")
            for query in ("", "?limit=1", "?limit=2", "?limit=1&next_page_token=1")
        ),
        manage("DELETE /workflows/another"),
    ),
    "a JSON body": [
        manage("POST /workflows", '{"url": "lone.war"}', JSON),
        manage("DELETE /workflows/lone"),
    ],
    "unknown names": [
        run("absent"),
        manage("GET /workflows/absent"),
        manage("DELETE /workflows/absent"),
        register("absent"),
        manage("POST /workflows"),
        manage("POST /workflows?url=../lone.war"),
    ],
    "bad graphs": [
        register(name) for name in ("two-starts", "no-start", "cycle", "self-loop", "edge-twice")
    ],
    "no YAML": [register("no-yaml")],
    "nodes that fail to load": [
        register("no-archive"),
        register("unloadable"),
        manage("GET /workflows"),
        manage("GET /models"),
    ],
}
