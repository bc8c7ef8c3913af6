"""The soak's clients and audit must notice each thing that a server could do wrong."""

import asyncio
import dataclasses
import struct
from unittest import mock

import hpack
import pytest
from harness.rpc import framed, inference
from soak import audit, forms, http1, http2
from soak.faults import Blow, Outage
from soak.ledger import Cause, Failure, Ledger
from soak.mix import Kind, Leave
from soak.models import FLEETING, NATIVE, PYTHON, PYTHON_BATCHED, STREAM

OVER_HTTP = Kind(PYTHON, forms.HttpPrediction())
OVER_GRPC = Kind(PYTHON, forms.GrpcPrediction())


def words(problems):
    return [word for word, _ in problems]


def converse(kind, reply):
    """A client has two calls to send. `reply` makes what it receives before the connection ends."""
    ledger = Ledger()
    calls = [ledger.begin(kind), ledger.begin(kind)]
    take = iter([*calls, None, None]).__next__

    async def talk():
        if kind.form.over_http:
            client, pieces = http1.Connection(ledger, take), []
        else:
            client = http2.Connection(ledger, take, None, 2)
            pieces = [http2.frame(http2.SETTINGS, 0, 0)]
        client.connection_made(mock.Mock())
        for piece in [*pieces, *reply(*(call.expected() for call in calls))]:
            client.data_received(piece)
        client.connection_lost(None)

    asyncio.run(talk())
    ledger.give_up()
    return words(ledger.problems + audit.explain_failures(ledger, bytes(3), {}, [], [])[1])


def http(body, status=200):
    return b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%b" % (status, len(body), body)


def chunked(*chunks):
    body = b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks)
    return b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + body


def grpc(stream, *bodies, status="0"):
    data = b"".join(framed(inference.PredictionResponse(prediction=body)) for body in bodies)
    trailers = hpack.Encoder().encode([("grpc-status", status)])
    return http2.frame(http2.DATA, 0, stream, data) + http2.frame(
        http2.HEADERS, http2.END_STREAM | http2.END_HEADERS, stream, trailers
    )


@pytest.mark.parametrize(
    ("kind", "reply", "expected"),
    [
        (OVER_HTTP, lambda a, b: [http(a), http(b)], []),
        (OVER_HTTP, lambda a, b: [http(b), http(a)], ["crossed", "crossed"]),
        (OVER_HTTP, lambda a, b: [http(a) + http(a), http(b)], ["doubled"]),
        (OVER_HTTP, lambda a, b: [http(a), http(a)], ["crossed"]),
        (OVER_HTTP, lambda a, b: [http(a), http(b, 500)], ["unaccounted"]),
        (OVER_HTTP, lambda a, b: [http(a)], ["unaccounted"]),
        (OVER_HTTP, lambda a, b: [], ["lost", "unaccounted"]),
        (OVER_GRPC, lambda a, b: [grpc(3, b), grpc(1, a)], []),
        (OVER_GRPC, lambda a, b: [grpc(1, b), grpc(3, a)], ["crossed", "crossed"]),
        (OVER_GRPC, lambda a, b: [grpc(1, a, a), grpc(3, b)], ["doubled"]),
        (OVER_GRPC, lambda a, b: [grpc(1, a), grpc(1, a), grpc(3, b)], ["doubled", "doubled"]),
        (OVER_GRPC, lambda a, b: [grpc(1, a), grpc(3)], ["crossed"]),
        (OVER_GRPC, lambda a, b: [grpc(1, a), grpc(3, status="14")], ["unaccounted"]),
    ],
)
def test_each_answer_is_held_against_its_own_request(kind, reply, expected):
    assert converse(kind, reply) == expected


def test_one_page_of_anothers_large_body_is_noticed():
    kind = dataclasses.replace(OVER_HTTP, large=True)
    mixed = converse(kind, lambda a, b: [http(a[:4096] + b[4096:8192] + a[8192:]), http(b)])
    assert mixed == ["crossed"]


@pytest.mark.parametrize(
    ("pick", "expected"),
    [
        (lambda a, b: [a[:32], a[32:], b""], []),
        (lambda a, b: [a[32:], a[:32], b""], ["crossed"]),
        (lambda a, b: [a[:32], b""], ["crossed"]),
        (lambda a, b: [a[:32]], ["unaccounted"]),
        (lambda a, b: [b[:32]], ["crossed", "unaccounted"]),
    ],
)
def test_a_streams_chunks_are_its_own_in_order_and_all_there(pick, expected):
    kind = Kind(STREAM, forms.HttpPrediction())
    assert converse(kind, lambda a, b: [chunked(a, b""), chunked(*pick(b, a))]) == expected


def test_an_inference_under_anothers_id_is_crossed():
    def answer(payload, number):
        data = list(struct.unpack("<8i", payload))
        return http(b'{"id":"%d","model_name":"native","outputs":[{"data":%a}]}' % (number, data))

    kind = Kind(NATIVE, forms.HttpInferJson())
    assert converse(kind, lambda a, b: [answer(a, 1), answer(b, 1)]) == ["crossed"]


def unexplained(failed, started=(), batch=(), blow=None, outage=None, fatal=(), **fields):
    """The ids in `failed` that the audit does not excuse. Each was under way from 10 s to 11 s."""
    ledger = Ledger()
    failure = Failure(0, PYTHON_BATCHED, 10, 11, Cause.WORKER, "")
    ledger.failures = [dataclasses.replace(failure, id=number, **fields) for number in failed]
    ledger.fatal = set(fatal)
    starts = bytes(number in (*started, *batch) for number in range(20))
    blows = [Blow(PYTHON_BATCHED, "p", blow, blow)] if blow else []
    outages = [Outage(FLEETING, *outage)] if outage else []
    _, problems = audit.explain_failures(ledger, starts, {"p": frozenset(batch)}, blows, outages)
    return [int(text.split()[1]) for _, text in problems]


def test_a_death_excuses_its_own_batch_and_no_other():
    assert unexplained([1, 2], batch=[1, 2], blow=10.5) == []
    assert unexplained([1, 2], batch=[1, 2], fatal=[2]) == []
    assert unexplained([1, 2], batch=[1, 2]) == [1, 2], "nobody harmed that worker"
    assert unexplained([1, 2, 3], batch=[1, 2], blow=10.5) == [3], "sent ahead, and not started"
    assert unexplained([3], started=[3], batch=[1], blow=10.5) == [3], "finished before"
    assert unexplained([1], batch=[1], blow=10.5, cause=Cause.OTHER) == [1]


def test_a_signal_excuses_one_unrecorded_batch_that_was_under_way():
    assert unexplained(range(1, 10), batch=[19], blow=10.5) == [9]
    assert unexplained([1], blow=9.9) == [1], "sent after the signal"
    assert unexplained([1], blow=11.1) == [1]
    assert unexplained([1], blow=10.5, model=PYTHON) == [1]


def test_an_outage_excuses_only_its_own_models_refusals_at_the_time():
    refusal = {"model": FLEETING, "cause": Cause.ABSENT}
    assert unexplained([1], outage=(9, 10.5), **refusal) == []
    assert unexplained([1], outage=(8, 9), **refusal) == [1]
    assert unexplained([1], started=[1], outage=(9, 12), **refusal) == [1]
    assert unexplained([1], outage=(9, 12), cause=Cause.ABSENT) == [1]
    assert unexplained([1], outage=(9, 12), model=FLEETING) == [1]


def ledger_of_three():
    """Two that were answered, and one that was cut off."""
    ledger = Ledger()
    for call in (ledger.begin(OVER_HTTP), ledger.begin(OVER_GRPC)):
        ledger.answered(call, call.expected)
    ledger.left(ledger.begin(dataclasses.replace(OVER_HTTP, leave=Leave.MID_UPLOAD)))
    return ledger


@pytest.mark.parametrize(
    ("starts", "expected"),
    [([1, 1, 0], []), ([1, 2, 0], ["doubled"]), ([0, 1, 0], ["crossed"]), ([1, 1, 1], ["crossed"])],
)
def test_the_workers_counts_must_fit(starts, expected):
    assert words(audit.check_starts(ledger_of_three(), bytes([0, *starts]))) == expected


@pytest.mark.parametrize(
    ("outcomes", "agrees"),
    [
        ({"answered": 2, "expired": 0}, True),
        ({"answered": 1}, False),
        ({"answered": 3}, False),
        ({"answered": 2, "cancelled": 1}, False),
        ({"answered": 1, "expired": 1}, False),
        ({}, False),
    ],
)
def test_the_servers_counters_must_fit(outcomes, agrees):
    assert (audit.check_counters(ledger_of_three(), {PYTHON.name: outcomes}) == []) == agrees


def test_growth_past_a_twentieth_is_a_problem():
    grown = audit.check_footprint({"a": 100, "b": 100}, {"a": 105, "b": 106})
    assert grown == [("grown", "b: 100 after warm-up, and 106 at the end")]
