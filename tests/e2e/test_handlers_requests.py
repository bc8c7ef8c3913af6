"""What a handler is given, and what the client gets for what it returns or raises."""

import http.client
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import wait_until, write_model
from prometheus_client.parser import text_string_to_metric_families

# Each request's x-do header is an expression, whose value is that request's answer.
SCRIPTED = """
    import logging, os, time
    from ts.handler_utils.utils import send_intermediate_predict_response as send
    from ts.metrics.dimension import Dimension
    from ts.metrics.metric_type_enum import MetricTypes
    from ts.protocol.otf_message_handler import send_intermediate_predict_response as old_send
    from ts.service import PredictionException

    def throw(error):
        raise error

    def wait_for(name):
        open("waiting", "w").close()
        while not os.path.exists(name):
            time.sleep(0.005)

    def handle(data, context):
        if data is None:
            return
        answers = []
        for i, row in enumerate(data):
            names = {**globals(), "c": context, "i": i, "row": row, "data": data}
            answers.append(eval(context.get_request_header(i, "x-do"), names))
        return eval(context.get_request_header(0, "x-return") or "answers")
"""


class Scripted:
    def __init__(self, server, folder):
        self.server = server
        self.folder = folder

    def do(self, expression, body=b"", headers=None):
        return self.server.predict("m", body, headers={"X-Do": expression, **(headers or {})})

    def batch(self, *expressions, headers=None):
        """Sends them as one batch, in order, by queueing them behind a busy worker."""

        def queued(count):
            return self.server.describe("m")["jobQueueStatus"]["pendingRequests"] == count

        with ThreadPoolExecutor(len(expressions) + 1) as pool:
            pool.submit(self.do, "wait_for('go')")
            try:
                wait_until((self.folder / "waiting").exists, "the worker to be busy")
                calls = []
                for expression in expressions:
                    calls.append(pool.submit(self.do, expression, headers=headers))
                    wait_until(lambda: queued(len(calls)), "the request to be queued")
            finally:
                (self.folder / "go").touch()
            return [call.result() for call in calls]

    def whole_log(self):
        """The log, with all that the worker has written to stderr so far."""
        self.do("os.write(2, b'the end\\n')")
        self.server.wait_log("the end")
        return self.server.log


@pytest.fixture
def folder(store):
    return write_model(store / "m", SCRIPTED, config="batchSize: 4\nmaxBatchDelay: 1\n")


@pytest.fixture
def served(serve, folder):
    return Scripted(serve(folder, "--workers", 1), folder)


@pytest.fixture
def started(start, folder):
    def run(config=""):
        server = start("--models", "m=m", config=config)
        server.wait_ready()
        return Scripted(server, folder)

    return run


def error_of(reply):
    assert reply.json()["code"] == reply.status
    return reply.status, reply.json()["message"]


def test_rows_by_content_type(served):
    cases = [
        (None, b"\xff", bytearray(b"\xff")),
        (None, b"", bytearray()),
        ("application/json", b'{"a": [1, null]}', {"a": [1, None]}),
        ("Application/JSON; charset=utf-8", '\ufeff{"é": 1}\r\n'.encode(), {"é": 1}),
        ("application/json", b"{broken", bytearray(b"{broken")),
        ("application/json", b'"\xe9"', bytearray(b'"\xe9"')),
        ("application/json", b"", bytearray()),
        ("application/json", b"[" * 200_000, bytearray(b"[" * 200_000)),
        ("application/ld+json", b"1", bytearray(b"1")),
        ("text/csv", "é,1".encode(), "é,1"),
        ("text/plain", b"\xe9", bytearray(b"\xe9")),
    ]
    for content_type, body, value in cases:
        headers = {"Content-Type": content_type} if content_type else {}
        assert served.do("repr(row)", body, headers).text == repr({"body": value}), content_type


def test_decoding_can_be_turned_off(started):
    model = started("decode_input_request=false")
    for content_type in ("application/json", "text/plain"):
        reply = model.do("repr(row)", b"1", {"Content-Type": content_type})
        assert reply.text == repr({"body": bytearray(b"1")})


def test_each_part_of_a_form_is_a_key_and_a_header(served):
    body = textwrap.dedent("""\
        --edge
        Content-Disposition: form-data; name="data"; filename="a.json"
        Content-Type: application/json

        [1]
        --edge
        Content-Disposition: form-data; name="note"

        hi
        --edge--
    """).replace("\n", "\r\n")
    expression = "repr([row, c.get_request_header(0, 'data'), c.get_request_header(0, 'note')])"
    reply = served.do(expression, body, {"Content-Type": "multipart/form-data; boundary=edge"})
    row = {"data": [1], "note": bytearray(b"hi")}
    assert reply.text == repr([row, {"content-type": "application/json"}, {"content-type": ""}])


def test_headers_are_found_in_any_case_and_keep_their_spelling(served):
    expression = "[c.get_request_header(0, 'x-MINE'), c.get_all_request_header(0), c.request_ids]"
    reply = served.do(expression, headers={"X-Mine": "é", "explain": "True", "describe": "True"})
    found, headers, ids = reply.json()
    assert found == headers["X-Mine"] == "é"
    assert (headers["explain"], headers["url_path"]) == ("False", "")
    assert "describe" not in headers
    assert ids == {"0": reply.headers["x-request-id"]}


def test_an_open_inference_request_reaches_a_handler_like_any_other(started):
    document = {"inputs": [{"name": "x", "shape": [1], "datatype": "INT32", "data": [1]}]}
    reply = started().server.infer(
        "POST", "/v2/models/m/infer", json=document, headers={"x-do": "row"}
    )
    assert reply.json() == {"body": document}


def test_bytes_and_text_are_sent_as_they_are(served):
    for expression, body in [("b'\\xff'", b"\xff"), ("bytearray()", b""), ("'\\xe9'", b"\xc3\xa9")]:
        reply = served.do(expression)
        assert (reply.status, reply.body, reply.headers["content-type"]) == (200, body, None)
    large = bytes(range(256)) * 20_000
    assert served.do("row['body']", large).body == large


def test_json_is_compact_and_typed_under_serve(served):
    reply = served.do("{'\\xe9': [None, float('nan'), __import__('array').array('i', [1])]}")
    assert reply.text == '{"\\u00e9":[null,NaN,[1]]}'
    assert reply.headers.get_all("content-type") == ["application/json"]
    reply = served.do("c.set_response_header(0, 'Content-Type', 'application/geo+json') or {}")
    assert reply.headers.get_all("content-type") == ["application/geo+json"]


def test_json_is_indented_and_untyped_under_torchserves_start(started):
    reply = started().do("{'a': [1]}")
    assert reply.text == '{\n  "a": [\n    1\n  ]\n}'
    assert reply.headers["content-type"] is None


def test_a_status_and_a_header_reach_only_their_caller(started):
    model = started()
    first, second = model.batch(
        "len(data)",
        "c.set_response_status(413, 'Big', i) or c.set_response_header(i, 'X-Why', '\\xe9') or 'b'",
    )
    assert (first.status, first.text, first.headers["x-why"]) == (200, "2", None)
    assert (second.status, second.text, second.headers["x-why"]) == (413, "b", "é")
    after = model.do("''")
    assert (after.status, after.headers["x-why"]) == (200, None)


def test_a_bad_status_or_header_fails_the_request_and_not_the_worker(served):
    pids = served.server.worker_pids("m")
    for expression, cause in [
        ("c.set_response_header(0, 'a', 1)", "'a' must be a str, not int"),
        ("c.set_response_header(0, None, 'b')", "None cannot be the name"),
        ("c.set_response_header(0, 'a b', 'b')", "'a b' cannot be the name"),
        ("c.set_response_header(0, 'a', 'b\\r\\nc: d')", "line break"),
        ("c.set_response_header(0, 'a', 'b\\0')", "NUL"),
        ("c.set_response_header(0, 'a', 'b' * 70000)", "headers take 70"),
        ("c.set_response_status(99)", "200 to 999, not 99"),
        ("c.set_response_status('404')", "200 to 999, not '404'"),
        ("throw(PredictionException('mine', -1))", "mine (the status must be"),
    ]:
        status, message = error_of(served.do(expression))
        assert (status, cause in message) == (500, True), message
    assert served.server.worker_pids("m") == pids


def test_an_answer_over_the_limit_fails_alone(started):
    model = started("max_response_size=1000")
    fits, over = model.batch("b'x' * 1000", "b'x' * 1001")
    assert fits.body == b"x" * 1000
    assert "has 1001 bytes, and max_response_size is 1000" in error_of(over)[1]


def test_an_answer_that_cannot_be_encoded_fails_alone(started):
    bad, good = started().batch("{1}", "len(data)")
    cause = "TypeError: Object of type set is not JSON serializable"
    assert error_of(bad) == (503, f"Unsupported model output data type: {cause}")
    assert good.text == "2"


def test_an_exception_fails_its_batch_under_torchserves_start(started):
    model = started()
    replies = model.batch("'fine'", "throw(ValueError('CUDA is only text'))")
    expected = (503, "Prediction failed: ValueError: CUDA is only text")
    assert [error_of(reply) for reply in replies] == [expected] * 2
    log = model.whole_log()
    assert log.count("Traceback") == 1
    assert "torchd_worker" not in log


def test_only_the_culprits_fail_under_serve(served):
    first, bad, refused, last = served.batch(
        "c.set_response_status(201, idx=i) or len(data)",
        "throw(ValueError('bad'))",
        "throw(PredictionException('not for you', 403))",
        "c.get_request_id(i)",
    )
    assert (first.status, first.text) == (201, "1")
    assert error_of(bad) == (500, "Prediction failed: ValueError: bad")
    assert error_of(refused) == (403, "not for you")
    assert (last.status, last.text) == (200, last.headers["x-request-id"])
    assert served.whole_log().count("Traceback") == 1


def test_refusals_and_lack_of_memory_have_their_own_statuses(started):
    model = started()
    assert error_of(model.do("throw(PredictionException('big', 413))")) == (413, "big")
    assert error_of(model.do("throw(PredictionException('plain'))")) == (500, "plain")
    assert error_of(model.do("bytearray(1 << 60)")) == (507, "Out of resources: MemoryError")


def test_what_is_not_a_list_of_the_right_length_reaches_nobody(started):
    model = started()
    status, message = error_of(model.do("1", headers={"x-return": "{}"}))
    assert status == 503
    assert message.startswith("Invalid model predict output: the handler returned dict")
    cause = "number of batch response mismatched: the handler returned 1 result for a batch of 2"
    for reply in model.batch("'a'", "'b'", headers={"x-return": "answers[:1]"}):
        status, message = error_of(reply)
        assert (status, message.startswith(cause), "data[0]" in message) == (503, True, True)
    model.server.wait_log(cause)


@pytest.mark.parametrize("function", ["send", "old_send"])
def test_a_chunk_arrives_before_the_handler_returns(served, function):
    steps = [
        "c.set_response_content_type(0, 'text/event-stream')",
        f"{function}(['one'], c.request_ids, 'ok', 200, c)",
        "wait_for('go')",
        f"{function}([''], c.request_ids, 'ok', 200, c)",
        f"{function}([[2]], c.request_ids, 'ok', 200, c)",
        "'end'",
    ]
    connection = http.client.HTTPConnection("127.0.0.1", served.server.port, timeout=20)
    connection.request("POST", "/predictions/m", b"", {"x-do": " or ".join(steps)})
    try:
        response = connection.getresponse()
        assert response.read(3) == b"one"
    finally:
        (served.folder / "go").touch()
    assert response.read() == b"[2]end"
    assert response.headers["ts_stream_next"] == "true"
    assert response.headers["content-type"] == "text/event-stream"
    connection.close()


def test_a_failure_after_a_chunk_leaves_the_stream_incomplete(served):
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        served.do("send(['one'], c.request_ids, 'ok', 200, c) or throw(ValueError())")
    assert served.do("'alive'").text == "alive"


def test_a_handlers_metrics_are_exported(served):
    for _ in range(2):
        served.do("c.metrics.add_counter('Words', 3, dimensions=[Dimension('Lang', 'a:\"b\"')])")
    served.do("c.metrics.add_size('Cache', 1.5)")
    served.do("c.metrics.add_time('Step', 2, metric_type=MetricTypes.HISTOGRAM)")
    assert served.do("c.metrics.add_counter('odd name-1', 1) or 'alive'").text == "alive"
    families = text_string_to_metric_families(served.server.metrics())
    samples = {s.name.removesuffix("_total"): s for family in families for s in family.samples}
    assert [samples[name].value for name in ("Words", "Cache", "Step_sum")] == [6, 1.5, 2]
    labels = samples["Words"].labels
    assert labels.pop("Hostname")
    assert labels == {"Lang": 'a:"b"', "ModelName": "m", "Level": "Model"}


@pytest.mark.parametrize("level", ["info", "debug"])
def test_prints_and_logging_reach_the_log_at_the_servers_level(started, level):
    model = started(f"log_level={level}")
    model.do("[logging.debug('at %s', 'debug'), logging.info('at %s', 'info'), print(6 * 7, '!')]")
    model.server.wait_log("42 !")
    assert "at info" in model.server.log
    assert "INFO:root" not in model.server.log
    assert ("at debug" in model.server.log) == (level == "debug")
