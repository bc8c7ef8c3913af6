"""Explanations, KServe's and the legacy routes, OPTIONS, and describe with customized=true."""

from harness import together, wait_until, write_model
from harness.puppet import send_raw, wait_queued
from native import models

FORM = {"Content-Type": "application/x-www-form-urlencoded"}

SHOW = """
    def handle(data, context):
        return data and [
            {
                "model": context.model_name,
                "batch": len(data),
                "row": {name: bytes(value).decode() for name, value in row.items()},
                **{
                    name: context.get_request_header(i, name)
                    for name in ("explain", "describe", "url_path")
                },
            }
            for i, row in enumerate(data)
        ]
"""

INSIGHTFUL = """
    from ts.torch_handler.base_handler import BaseHandler

    class Insightful(BaseHandler):
        def preprocess(self, data):
            return [bytes(row["data"]).decode() for row in data]

        def inference(self, words):
            return [f"{word} of {len(words)}" for word in words]

        def postprocess(self, answers):
            return answers

        def get_insights(self, words, raw, target):
            return [f"why {word} is {int(target)}" for word in words]

        def describe_handle(self):
            return {"labels": ["cat", "dog"]}
"""


def test_each_route_tells_the_handler_what_is_asked(serve, tmp_path):
    server = serve(write_model(tmp_path / "m", SHOW))
    body = {"body": "x"}
    for path, explain, url_path, row in [
        ("/explanations/m", "True", "", body),
        ("/explanations/m/1.0/a/b", "True", "a/b", body),
        ("/v1/models/m:predict", "False", None, body),
        ("/v1/models/m:explain", "True", None, body),
        ("/v2/models/m/infer", "False", None, body),
        ("/v2/models/m/explain", "True", None, body),
        ("/v2/models/m/versions/1.0/explain", "True", None, body),
        ("/invocations", None, None, {"q": "1 2", **body}),
        ("/models/m/invoke", None, None, {"q": "1 2", **body}),
        ("/m/predict", None, None, {"q": "1 2", **body}),
        ("/m/1.0/predict", None, None, {"q": "1 2", **body}),
    ]:
        forged = {"explain": "True", "describe": "True"}
        seen = server.infer("PUT", f"{path}?q=1+2", "x", headers=forged).json()
        got = seen["explain"], seen["describe"], seen["url_path"], seen["row"]
        assert got == (explain, None, url_path, row), path
    for path in ("/v1/models/m:other", "/v1/models/:predict", "/m/2.0/predict", "/n/predict"):
        assert server.infer("GET", path).status == 404, path


def test_invocations_finds_its_model_in_the_query_or_a_form(start, store):
    for name in "ab":
        write_model(store / name, SHOW)
    server = start("--models", "a", "b")
    by_query = server.infer("POST", "/invocations?model_name=a", "model_name=b", headers=FORM)
    assert by_query.json()["model"] == "a"
    by_form = server.infer("POST", "/invocations?data=q", "model_name=b&data=f", headers=FORM)
    assert by_form.json()["row"] == {"model_name": "b", "data": "f"}
    nameless = server.infer("POST", "/invocations", "x")
    assert nameless.status == 400
    assert nameless.json()["message"].startswith("Parameter model_name is required.")
    assert server.infer("POST", "/invocations?model_name=c", "x").status == 404


def test_legacy_routes_hide_no_management_route_on_a_shared_port(launch, store, tmp_path, ports):
    write_model(store / "predict", SHOW)
    address = f"http://127.0.0.1:{ports[1]}"
    config = tmp_path / "shared.properties"
    config.write_text(
        "".join(f"{role}_address={address}\n" for role in ("inference", "management", "metrics"))
    )
    server = launch(["serve", store / "predict", "--ts-config", config], ports[1])
    server.wait_ready()
    assert server.infer("GET", "/models/predict").json()[0]["modelName"] == "predict"
    assert server.infer("GET", "/models/predict/invoke").json()["model"] == "predict"
    assert server.infer("GET", "/predict/predict").json()["model"] == "predict"


def test_explanations_and_describes_share_no_batch(start, store):
    write_model(store / "m", INSIGHTFUL, config="batchSize: 8\nmaxBatchDelay: 100")
    server = start("--models", "m")

    def ask(number):
        if number % 3 == 2:
            return server.manage("GET", "/models/m?customized=true").json()[0]["customizedMetadata"]
        path = "/explanations/m" if number % 3 else "/predictions/m"
        text = server.infer("POST", path, f"data=w{number}&target={number}", headers=FORM).text
        return text.partition(" of ")[0]

    described = {"labels": ["cat", "dog"]}
    assert together(ask, range(12)) == [
        answer
        for n in range(0, 12, 3)
        for answer in (f"w{n}", f"why w{n + 1} is {n + 1}", described)
    ]


def test_customized_describe_is_a_request_with_no_inputs(serve, tmp_path):
    text = write_model(tmp_path / "text", "def handle(data, context): return ['no object']")
    server = serve(write_model(tmp_path / "m", SHOW), text)
    own = server.manage("GET", "/models/m/1.0?customized=true").json()[0]["customizedMetadata"]
    assert (own["row"], own["describe"], own["explain"]) == ({}, "True", None)
    assert server.describe("text?customized=true")["customizedMetadata"] == {}
    for path in ("m", "m?customized=false", "m/all?customized=true"):
        assert "customizedMetadata" not in server.describe(path)

    assert server.manage("PUT", "/models/m?min_worker=0&synchronous=true").status == 200
    refused = server.manage("GET", "/models/m?customized=true")
    assert refused.status == 503
    assert "no worker to serve describe request" in refused.json()["message"]


def test_customized_describe_waits_its_turn_and_reports_a_failure(serve, puppet, later):
    server = serve(puppet.path)
    busy = later(server.predict, "puppet", json={"tag": 0, "hold": "go"})
    puppet.wait_started(0)
    with send_raw(server.port, {"tag": 1}):
        wait_queued(server, 1)
        described = later(server.manage, "GET", "/models/puppet?customized=true")
        wait_queued(server, 2)
    puppet.set("go")
    assert busy.result().status == 200
    assert described.result().status == 500
    assert "KeyError: 'body'" in described.result().json()["message"]


def test_options_describes_a_model_and_runs_nothing(serve, puppet):
    server = serve(puppet.path)
    replies = [
        *(
            server.infer("OPTIONS", path, json={"tag": "ran"})
            for path in ("/predictions/puppet", "/explanations/puppet/1.0", "/invocations")
        ),
        server.manage("OPTIONS", "/models/puppet"),
        server.manage("OPTIONS", "/models/puppet/1.0"),
    ]
    for reply in replies:
        assert reply.json()["info"] == {"title": "puppet", "version": "1.0"}
        assert reply.json()["paths"]["/predictions/puppet"]["post"]["parameters"] == []
    assert server.infer("OPTIONS", "/predictions/absent").status == 404
    assert server.predict("puppet", json={"tag": "last"}).status == 200
    assert puppet.journal == ["last"]


def test_v1_model_is_ready_only_while_a_worker_can_serve(serve, puppet):
    puppet.set("hold-load")
    server = serve(puppet.path, ready=False)

    def states():
        replies = [ask("GET", "/v1/models/puppet") for ask in (server.manage, server.infer)]
        return [(reply.status, reply.json()["name"], reply.json()["ready"]) for reply in replies]

    assert states() == [(200, "puppet", False), (503, "puppet", False)]
    puppet.set("load")
    wait_until(lambda: states() == [(200, "puppet", True)] * 2, "readiness")
    assert server.manage("GET", "/v1/models/absent").status == 404


def test_native_model_only_predicts(serve, tmp_path):
    server = serve(models.write_onnx(tmp_path / "m.onnx", models.SUM_AND_DIFFERENCE))
    for reply in (
        server.infer("POST", "/explanations/m", json=[1]),
        server.infer("POST", "/v2/models/m/explain", json={}),
        server.manage("GET", "/models/m?customized=true"),
    ):
        assert reply.status == 400
        assert "a Python handler" in reply.text
    inputs = {"a": [[1, 2]], "b": [[3, 4]]}
    expected = server.predict("m", json=inputs)
    assert expected.status == 200, expected.text
    for path in ("/invocations?model_name=m", "/v1/models/m:predict"):
        assert server.infer("POST", path, json=inputs).body == expected.body
