"""Whatever a client, an archive or a handler names, no reader takes it for more than text."""

import json
import re
from urllib.parse import quote, unquote

import pytest
from harness import request, run_torchd, write_mar, write_model
from harness.logs import TIME, families
from harness.puppet import connect, read_reply
from harness.rpc import INFERENCE, Bare, ask, framed, grpc_port
from harness.workflows import write_war
from native import models

# Each kind of line end, then what would end a quotation, colour a terminal, or run in a shell.
ODD = "a\r\nForged: 1\nForged\x0b\x0c\x85\u2028Forged\u2029'\"\\\x1b[31m\x9b\x7f}%s%n$(>ran)`>ran`;"
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]")
LINE_STARTS = {"torchserve": TIME, "plain": r"\d{4}-\d\d-\d\dT[\d:.]+Z "}

REPEATER = """
    from ts.metrics.dimension import Dimension

    def handle(rows, context):
        if not rows:
            return None
        order = rows[0]["body"]
        print(order["text"])
        if "header" in order:
            context.set_response_header(0, *order["header"])
        if "metric" in order:
            name, label = order["metric"]
            context.metrics.add_counter(name, 1, dimensions=[Dimension(label, order["text"])])
        if "status" in order:
            context.set_response_status(order["status"], order["text"], 0)
        if "raise" in order:
            raise ValueError(order["text"])
        return [[context.model_name, context.manifest["model"]["modelVersion"]]]
"""


def check_log(path, log_format):
    text = path.read_bytes().decode()
    assert not CONTROL.search(text), path
    for line in text.splitlines():
        if log_format == "json":
            assert {"time", "level", "logger", "message"} <= set(json.loads(line))
        else:  # an entry's further lines are indented
            assert re.match(f"{LINE_STARTS[log_format]}|    ", line), (path, line)
    return text


def grpc_headers(server, model, order):
    with Bare(grpc_port(server)) as client:
        return client.result(client.call(INFERENCE + "Predictions", framed(ask(model, order))))[0]


@pytest.mark.parametrize("log_format", ["torchserve", "plain", "json"])
def test_odd_text_in_every_place(start, store, tmp_path, log_format):
    write_mar(store / "m.mar", REPEATER, version=ODD, config=json.dumps({ODD: 1}))
    config = "model_metrics_auto_detect=true"
    server = start(f"--log-format={log_format}", "--log-level=debug", config=config)
    name = quote(ODD, safe="")

    def predict(**order):
        return server.predict(name, json={"text": ODD, **order})

    replies = [
        server.manage("POST", f"/models?url=m.mar&initial_workers=1&model_name={name}&{name}=1"),
        predict(metric=[ODD, ODD]),
        predict(status=418),
        predict(header=["X-Own", ODD]),
        predict(header=[ODD, "1"]),
        predict(**{"raise": 1}),
        server.predict(f"{name}/{name}x?{name}={name}"),
        server.manage("POST", f"/models?url={name}"),
        server.manage("PUT", f"/models/{name}/{name}/set-default"),
        server.manage("GET", f"/models/{name}"),
    ]
    assert [reply.status for reply in replies] == [200, 200, 418, 503, 503, 503, 404, 404, 200, 200]
    assert replies[1].json() == [ODD, ODD]
    assert replies[-1].json()[0]["modelName"] == ODD
    for reply in replies:
        assert "Forged" not in str(reply.headers)
        assert reply.json()

    with connect(server) as client:
        odd_id = ODD.encode().replace(b"\r", b"").replace(b"\n", b"")
        client.sendall(
            b'G"\x1bT /a"\x1b\xff HTTP/1.1\r\nHost: localhost\r\nX-Request-Id: %s\r\n\r\n' % odd_id
        )
        assert re.fullmatch(r"[-\w]{36}", read_reply(client).headers["x-request-id"])

    ending = grpc_headers(server, ODD + "x", {})
    assert all(value.isascii() and value.isprintable() for value in ending.values())
    assert ODD in unquote(ending["grpc-message"]) and "forged" not in ending

    samples = [
        sample for family in families(server.metrics()).values() for sample in family.samples
    ]
    assert {s.labels["model"] for s in samples if "model" in s.labels} == {ODD}
    [own] = [sample for sample in samples if "Forged" in sample.name]
    assert re.fullmatch(r"\w+", own.name, re.ASCII)
    assert own.labels[own.name.removesuffix("_total")] == ODD

    server.stop()
    assert all("Forged" in check_log(path, log_format) for path in tmp_path.glob("logs/*.log"))
    assert not CONTROL.search(server.log_path.read_bytes().decode())
    assert not re.search("^Forged", server.log, re.MULTILINE)
    assert not list(tmp_path.rglob("ran"))


def test_a_name_is_no_option_of_a_worker(start, store):
    write_mar(store / "m.mar", REPEATER, version="-c")
    models.write_onnx(store / "n.onnx", models.DOUBLE)
    server = start()
    for url, name, body in [
        ("m.mar", "--help", {"text": ""}),
        ("n.onnx", "--version", [[1, 2, 3]]),
    ]:
        assert server.manage("POST", f"/models?url={url}&model_name={name}").status == 200
        assert server.predict(name, json=body).status == 200


def test_odd_names_of_a_workflow_and_its_nodes(start, store, tmp_path):
    write_mar(store / "m.mar", REPEATER)
    server = start()

    def register(name):
        spec = {"models": {name: {"url": "m.mar"}}, "dag": {name: []}}
        write_war(store / "odd.war", json.dumps(spec), name=name)
        return server.manage("POST", "/workflows?url=odd.war")

    assert "cannot stand in a URL" in register(ODD).json()["message"]
    name = re.sub("[\x00-\x1f\x7f]", "", ODD)
    assert register(name).status == 200
    failed = server.infer("POST", f"/wfpredict/{quote(name)}", json={"text": ODD, "raise": 1})
    assert name in failed.json()["message"] and "Forged" not in str(failed.headers)
    labels = [s.labels for family in families(server.metrics()).values() for s in family.samples]
    assert name in {each.get("node") for each in labels}
    server.stop()
    for path in tmp_path.glob("logs/*.log"):
        check_log(path, "torchserve")


@pytest.mark.parametrize("command", ["serve", "config serve", "check"])
def test_an_archive_cannot_act_on_the_terminal(tmp_path, ports, command):
    source = f"raise ValueError({ODD!r})"
    model = write_mar(tmp_path / "m.mar", source, name=ODD, version=ODD)
    where = [] if command == "check" else ports
    shown = run_torchd(tmp_path, *command.split(), model, *where).stdout
    assert "Forged" in shown
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f]|^Forged", shown, re.MULTILINE), shown


def test_no_client_can_add_a_series(serve_grpc, store):
    (store / "p").write_text("disable_system_metrics=true")
    server = serve_grpc(write_model(store / "m", REPEATER), "--workers=1", f"--ts-config={store}/p")

    def series_after(number):
        name = f"n{number}"
        headers = {"x-request-id": name, "User-Agent": name, "Content-Type": f"a/{name}"}
        for path in ("", "predictions/", "predictions/m/", "predictions/m/1.0/", "wfpredict/"):
            for port in range(server.port, server.port + 3):
                request(port, name.upper(), f"/{path}{name}?{name}=1", headers=headers)
        assert server.predict("m", json={"text": "", "status": 400 + number}).status == 400 + number
        grpc_headers(server, name, {})
        with Bare(grpc_port(server)) as client:
            client.result(client.call(f"/{name}/{name}"))
        return set(re.findall(r"^[^#].* ", server.metrics(), re.MULTILINE))

    first = series_after(0)
    for number in range(1, 12):
        assert series_after(number) == first
