"""What only the server's end of the socket can see: framing, the gate, and the order of frames."""

import json
import random
import threading

import pytest
import wire_driver as w
from harness import wait_until

from torchd_worker import wire

ECHO = """
    def handle(data, context):
        return data and [row["body"] for row in data]
"""
STREAMER = """
    from ts.handler_utils.utils import send_intermediate_predict_response as send

    def handle(data, context):
        if data is None:
            return
        ids = context.request_ids
"""


def outline(frames):
    return [(f.type, [(r.index, r.outcome, r.body) for r in f.results()]) for f in frames]


@pytest.mark.parametrize("largest_write", [7, 100_000, 50_000_000])
def test_frames_are_read_however_the_stream_is_cut(worker, largest_write):
    rng = random.Random(largest_write)
    sizes = [0, 1, 64, 300] if largest_write == 7 else [0, 64, 30_000, 65_470, 700_000]
    batches = [[rng.randbytes(rng.choice(sizes)) for _ in range(1 + n % 3)] for n in range(40)]
    if largest_write > 100_000:
        batches[20] = [rng.randbytes(20_000_000)]  # its buffer is given back afterwards
    stream = memoryview(b"".join(w.batch(n + 1, bodies) for n, bodies in enumerate(batches)))
    echo = worker(ECHO, max_response_size=20_000_000)

    def write():
        at = 0
        while at < len(stream):
            size = rng.randint(1, largest_write)
            echo.socket.sendall(stream[at : at + size])
            at += size

    writer = threading.Thread(target=write)
    writer.start()
    for n, bodies in enumerate(batches):
        answer = echo.read()
        assert (answer.type, answer.batch_id) == (w.RESULTS, n + 1)
        assert [result.body for result in answer.results()] == bodies
    writer.join()


def test_a_batch_with_more_parts_than_one_writev_takes(worker):
    bodies = [b"%0100d" % n for n in range(1500)]
    assert [result.body for result in worker(ECHO).call(*bodies)] == bodies


def test_signals_do_not_cut_a_large_answer(worker):
    timer = """
    import signal
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
    """
    bodies = [random.Random(n).randbytes(3_000_000) for n in range(3)]
    assert [result.body for result in worker(timer + ECHO).call(*bodies)] == bodies


def test_results_over_the_frame_limit_are_split(monkeypatch):
    monkeypatch.setattr(wire, "MAX_PAYLOAD_BYTES", 300)
    results = [(n, w.OK, 200, b"", b"x" * 100) for n in range(4)]
    data = b"".join(wire.pack_results(w.RESULTS, 9, 1 << 40, results)[0])
    heads = [wire.FRAME_HEAD.unpack_from(data, at) for at in (0, 264)]
    assert heads == [(248, w.PARTIAL, 9), (248, w.RESULTS, 9)]
    assert [r.index for r in w.Frame(w.RESULTS, 9, data[280:]).results()] == [2, 3]


def test_recalled_batches_are_skipped(worker):
    echo = worker(ECHO)
    echo.gate[1] = 2
    echo.socket.sendall(b"".join(w.batch(n, [b"x"]) for n in (1, 2, 3)))
    frames = [echo.read() for _ in range(3)]
    assert [(f.type, f.batch_id) for f in frames] == [
        (w.SKIPPED, 1),
        (w.SKIPPED, 2),
        (w.RESULTS, 3),
    ]
    assert echo.gate[0] == 3


def test_a_crash_loses_no_finished_batch_and_shows_which_had_started(worker):
    crasher = worker("""
        import os
        def handle(data, context):
            return data and [row["body"] or os._exit(9) for row in data]
    """)
    crasher.socket.sendall(w.batch(1, [b"x"]) + w.batch(2, [b""]) + w.batch(3, [b"y"]))
    assert outline([crasher.read()]) == [(w.RESULTS, [(0, w.OK, b"x")])]
    assert crasher.process.wait(20) == 9
    assert crasher.gate[0] == 2


def test_exits_cleanly_when_the_server_closes(worker):
    echo = worker('\n    import atexit; atexit.register(print, "cleaned up")' + ECHO)
    assert echo.close() == 0
    assert echo.log == "cleaned up\n"


def test_a_thread_that_never_ends_does_not_keep_the_worker(worker):
    stuck = "\n    import threading; threading.Thread(target=threading.Event().wait).start()"
    assert worker(stuck + ECHO).close() == 0


def test_exits_cleanly_when_the_server_closes_in_mid_batch(worker):
    echo = worker(ECHO)
    echo.socket.sendall(w.batch(1, [b"x" * 3_000_000]))
    assert echo.close() == 0
    assert echo.log == ""


def test_load_failure_is_one_clean_line_and_is_not_printed(worker):
    failed = worker('raise MemoryError("two\\n  lines \\0 \\udc80")')
    document = failed.loaded.json()
    assert failed.loaded.type == w.LOAD_FAILED
    assert document["message"] == "MemoryError: two lines \\0 ?"
    assert document["out_of_memory"] is True
    assert document["detail"].count('File "') == 1
    assert 'handler.py", line 1' in document["detail"]
    assert failed.process.wait(20) == 1
    assert failed.log == ""


def test_long_messages_are_cut_between_characters(worker):
    (result,) = worker("""
        def handle(data, context):
            if data:
                raise ValueError("€" * 100_000)
    """).call(b"")
    assert 65_533 <= len(result.body) <= 65_536
    assert result.body.decode().startswith("Prediction failed: ValueError: €€")


def test_a_failed_batch_runs_again_singly_except_what_has_streamed(worker):
    picky = worker(
        STREAMER
        + """
        bodies = [row.pop("body") for row in data]
        if b"streams" in bodies:
            place = bodies.index(b"streams")
            send(["chunk"], {0: ids[place]}, "", 200, context)
        if b"bad" in bodies:
            raise ValueError("no")
        return [f"{ids[0]} alone"]
    """
    )
    failed = b"Prediction failed: ValueError: no"
    assert outline(picky.frames(b"good", b"streams", b"bad")) == [
        (w.PARTIAL, [(1, w.CHUNK, b"chunk")]),
        (w.PARTIAL, [(1, w.FAILED, failed)]),
        (w.PARTIAL, [(0, w.OK, b"1-0 alone")]),
        (w.PARTIAL, [(2, w.FAILED, failed)]),
        (w.RESULTS, []),
    ]
    assert picky.log.count("Traceback") == 1


def test_a_fault_of_the_batch_alone_is_still_logged(worker):
    stacker = worker("""
        def handle(data, context):
            if data and len(data) > 1:
                raise ValueError("shapes differ")
            return ["fine"]
    """)
    assert [result.body for result in stacker.call(b"a", b"b")] == [b"fine", b"fine"]
    assert stacker.log.count("ValueError: shapes differ") == 1


def test_nothing_follows_a_final_result(worker):
    streamer = worker(
        STREAMER
        + """
        send(["x" * 11, "a", "b"], ids, "", 200, context)
        send([], {2: ids[2]}, "enough", 429, context)
        send(["c", "d", "e"], ids, "", 200, context)
        return ["f", "g", "h"]
    """,
        max_response_size=10,
    )
    results = streamer.call(b"", b"", b"")
    assert [(r.index, r.outcome) for r in results] == [
        (0, w.TOO_LARGE),
        (1, w.CHUNK),
        (2, w.CHUNK),
        (2, w.REFUSED),
        (1, w.CHUNK),
        (1, w.OK),
    ]
    assert (results[3].status, results[3].body) == (429, b"enough")


def test_a_chunk_after_its_batch_is_dropped(worker, tmp_path):
    late = worker(
        STREAMER
        + """
        import os, threading, time
        def linger():
            while not os.path.exists("go"):
                time.sleep(0.005)
            send(["late"], ids, "", 200, context)
            print("sent")
        if data[0]["body"]:
            threading.Thread(target=linger).start()
        return ["done"]
    """
    )
    late.call(b"linger")
    (tmp_path / "model/go").touch()
    wait_until(lambda: "sent" in late.log)
    assert outline(late.frames(b"")) == [(w.RESULTS, [(0, w.OK, b"done")])]


def test_threads_stream_whole_frames(worker):
    results = worker(
        STREAMER
        + """
        from concurrent.futures import ThreadPoolExecutor
        def stream(place):
            for _ in range(5):
                send([bytes([place]) * 400_000], {0: ids[place]}, "", 200, context)
            return b""
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(stream, ids))
    """
    ).call(b"", b"", b"", b"")
    for place in range(4):
        bodies = [r.body for r in results if r.index == place]
        assert bodies == [bytes([place]) * 400_000] * 5 + [b""]


def test_metrics_follow_ready_and_precede_their_results(worker):
    counter = worker("""
        def handle(data, context):
            context.metrics.add_counter("Calls", 2) if data else context.metrics.add_time("Load", 5)
            context.metrics.add_counter("Bad\\0", 1)
            return ["ok"]
    """)
    labels = {"ModelName": "m", "Level": "Model"}
    assert counter.loaded.type == w.READY
    assert counter.read().metric() == ("Load", 1, "Milliseconds", 5, labels)
    metric, _ = counter.frames(b"")
    assert metric.metric() == ("Calls", 0, "Count", 2, labels)
    assert "Dropped a value of metric 'Bad\\x00'" in counter.log


def test_a_forked_child_cannot_write_to_the_server(worker):
    forker = worker("""
        import os
        def handle(data, context):
            if data and (child := os.fork()):
                return [str(os.waitpid(child, 0)[1])]
            if data:
                for _ in range(2000):
                    context.metrics.add_counter("Child", 1)
                os._exit(os.path.exists("/proc/self/fd/3"))
    """)
    assert outline(forker.frames(b"")) == [(w.RESULTS, [(0, w.OK, b"0")])]


def test_what_json_cannot_hold_is_restored_in_the_model_config(worker):
    config = {"\x017": ["\x01Infinity", "\x01 text"], "\x01true": {"\x01null": 1.5}}
    source = "def handle(data, context): return [repr(context.model_yaml_config)]"
    (result,) = worker(source, config=config).call(b"")
    assert result.body.decode() == "{7: [inf, '\\x01 text'], True: {None: 1.5}}"


def test_a_plain_handler_pays_for_no_heavy_import(worker):
    lister = worker("""
        import sys
        from ts.torch_handler.base_handler import BaseHandler
        def handle(data, context):
            return [list(sys.modules)]
    """)
    heavy = {"typing", "dataclasses", "inspect", "socket", "subprocess", "ts.metrics"}
    assert not heavy & set(json.loads(lister.call(b"")[0].body))
