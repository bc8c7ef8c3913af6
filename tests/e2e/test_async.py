"""Async handlers, whose calls overlap."""

import pytest
from harness import together, wait_until, write_model
from harness.modes import MEETING
from harness.puppet import read_reply, send_raw, wait_queued


@pytest.fixture
def meeting(serve, store):
    return lambda config="": serve(write_model(store / "m", MEETING, config=config), "--async")


def census(server):
    return server.predict("m", json={"census": 1}).json()


def wait_waiting(server, count):
    wait_until(lambda: census(server)["waiting"] == count, f"{count} waiting calls")


def test_calls_overlap_and_each_gets_its_own_answer(meeting, later):
    server = meeting()
    orders = [{"wait": f"e{n % 2}", "tag": f"t{n}", "chunks": [f"c{n} "]} for n in range(20)]
    calls = [later(server.predict, "m", json=order) for order in orders]
    wait_waiting(server, 20)
    server.predict("m", json={"set": "e1"})
    assert [call.result().text for call in calls[1::2]] == [f"c{n} t{n}" for n in range(1, 20, 2)]
    server.predict("m", json={"set": "e0"})
    assert [call.result().text for call in calls[::2]] == [f"c{n} t{n}" for n in range(0, 20, 2)]


def test_error_fails_only_its_own_call(meeting, later):
    server = meeting()
    patient = later(server.predict, "m", json={"wait": "e"})
    wait_waiting(server, 1)
    assert "ValueError: bad" in server.predict("m", json={"raise": "bad"}).text
    server.predict("m", json={"set": "e"})
    assert patient.result().text == "done"


def test_call_that_awaits_something_cancelled_fails_with_its_traceback(serve, store):
    source = """
        import asyncio
        async def handle(data, context):
            if data:
                aborted = asyncio.get_running_loop().create_future()
                aborted.cancel()
                await aborted
    """
    server = serve(write_model(store / "m", source), "--async")
    assert "CancelledError" in server.predict("m").json()["message"]
    server.wait_log("await aborted")


def test_only_the_culprit_of_a_batch_fails(meeting):
    server = meeting("batchSize: 3\nadaptiveBatching: false\nmaxBatchDelay: 5000")
    orders = [{"tag": "a"}, {"raise": "bad"}, {"tag": "c"}]
    replies = together(lambda order: server.predict("m", json=order), orders)
    assert [reply.status for reply in replies] == [200, 500, 200]
    assert [replies[0].text, replies[2].text] == ["a", "c"]


def test_call_is_cancelled_when_its_client_leaves(meeting):
    server = meeting()
    with send_raw(server.port, {"chunks": ["one"], "wait": "never"}, "m") as connection:
        reply = read_reply(connection)
        assert reply.read1() == b"one"
        reply.close()
    wait_until(lambda: census(server)["cancelled"] == 1, "the cancel")


def test_requests_over_the_limit_wait_in_the_queue(meeting, later):
    server = meeting("maxAsyncRequests: 2\njobQueueSize: 1")
    held = [send_raw(server.port, {"wait": "never", "chunks": ["."]}, "m") for _ in range(2)]
    replies = [read_reply(connection) for connection in held]
    third = later(server.predict, "m", json={})
    wait_queued(server, 1, "m")
    assert server.predict("m", json={}).status == 429
    for part in held + replies:
        part.close()
    assert third.result().text == "done"


def test_silent_call_times_out_alone_and_a_blocked_loop_costs_the_worker(meeting):
    server = meeting("responseTimeout: 1")
    pid = census(server)["pid"]
    silent = server.predict("m", json={"wait": "never"})
    assert (silent.status, "responseTimeout" in silent.text) == (504, True)
    wait_until(lambda: census(server) == {"waiting": 0, "cancelled": 1, "pid": pid})
    assert server.predict("m", json={"block": 50}).status == 504
    wait_until(lambda: server.worker_pids("m") not in ([], [pid]), "a new worker")


def test_function_and_initialize_may_be_coroutines_too(serve, store):
    function = """
        loaded = []
        async def handle(data, context):
            loaded.append(data)
            return [len(loaded)]
    """
    with_initialize = """
        class Handler:
            async def initialize(self, context):
                self.word = "ready"
            def handle(self, data, context):
                return [self.word]
    """
    models = write_model(store / "f", function), write_model(store / "i", with_initialize)
    server = serve(*models, "--async")
    assert [server.predict(name).text for name in "fi"] == ["2", "ready"]


@pytest.mark.parametrize(
    ("config", "mend"),
    [
        ("", "asyncCommunication: true"),
        ("asyncCommunication: true\nserviceEnvelope: kserve", "serviceEnvelope: none"),
    ],
)
def test_coroutine_that_cannot_run_fails_to_load_with_the_mend(start, store, config, mend):
    write_model(store / "m", MEETING, config=config)
    assert mend in start().manage("POST", "/models?url=m&initial_workers=1").text
