"""Keeps every client busy: our own for the bulk, and grpcio's beside them."""

import asyncio
import collections
import contextlib
import functools
import time

from harness import rpc

from soak import http1, http2, mix
from soak.ledger import cause_of
from soak.mix import Leave

HTTP_CONNECTIONS, GRPC_CONNECTIONS, CALLS_PER_CONNECTION, GRPCIO_THREADS = 48, 4, 16, 2
# A call through grpcio costs as much as ten through ours.
GRPCIO_PAUSE_S = 0.005
# A request that takes longer is lost.
PATIENCE_S = 40
# grpcio sends again a call that a GOAWAY caught before it went out, but only if it has kept it.
GRPCIO_OPTIONS = [("grpc.per_rpc_retry_buffer_size", 2 * mix.MOST_LARGE_BYTES)]


class Traffic:
    def __init__(self, server, ledger, rng):
        self.server, self.ledger = server, ledger
        self.decks = {
            "http": mix.deck(rng, lambda kind: kind.form.over_http),
            "grpc": mix.deck(rng, lambda kind: not kind.form.over_http),
            "grpcio": mix.deck(
                rng, lambda k: not k.form.over_http and k.leave in (None, Leave.MID_STREAM)
            ),
        }
        self.orders = {}  # by model: what its next patient request is to make its worker do
        self.untaken = []  # calls to send again, on another connection
        self.made = collections.Counter()
        self.flowing = False

    def take(self, client):
        if self.untaken and client == "grpc":
            return self.untaken.pop()
        if not self.flowing:
            return None
        kind = next(self.decks[client])
        self.made[client] += 1
        order = self.orders.pop(kind.model, 0) if self.orders and not kind.leave else 0
        return self.ledger.begin(kind, order)

    async def keep_connected(self, port, connection):
        loop = asyncio.get_running_loop()
        while self.flowing or (self.untaken and port != self.server.port):
            transport, protocol = await loop.create_connection(connection, "127.0.0.1", port)
            self.made["connections"] += 1
            with contextlib.closing(transport):
                await protocol.closed

    def call_through_grpcio(self, channel, call):
        form, messages = call.kind.form, []
        read = functools.partial(http2.unwrap_messages, call, messages)
        try:
            if call.model.chunks == 1:
                method = channel.unary_unary(form.method)
                messages.append(method(form.wrap(call), timeout=PATIENCE_S))
            else:
                answers = channel.unary_stream(form.method)(form.wrap(call), timeout=PATIENCE_S)
                for message in answers:
                    messages.append(message)
                    if call.kind.leave:
                        answers.cancel()
                        self.ledger.left(call, read)
                        return
        except rpc.grpc.RpcError as error:
            code, text = error.code().name, error.details()
            self.ledger.failed(call, cause_of(code, text), f"grpcio: {code} {text}", read)
        else:
            self.ledger.answered(call, read)

    def keep_grpcio_busy(self):
        with rpc.channel(rpc.grpc_port(self.server), GRPCIO_OPTIONS) as channel:
            while call := self.take("grpcio"):
                self.call_through_grpcio(channel, call)
                time.sleep(GRPCIO_PAUSE_S)

    async def flow(self, until):
        """Sends until the coroutine `until` returns, and then waits for what is under way."""
        self.flowing = True
        ledger, take = self.ledger, self.take
        http = functools.partial(http1.Connection, ledger, functools.partial(take, "http"))
        grpc = functools.partial(
            http2.Connection,
            ledger,
            functools.partial(take, "grpc"),
            self.untaken.append,
            CALLS_PER_CONNECTION,
        )
        grpc_port = rpc.grpc_port(self.server)
        clients = asyncio.gather(
            *(self.keep_connected(self.server.port, http) for _ in range(HTTP_CONNECTIONS)),
            *(self.keep_connected(grpc_port, grpc) for _ in range(GRPC_CONNECTIONS)),
            *(asyncio.to_thread(self.keep_grpcio_busy) for _ in range(GRPCIO_THREADS)),
        )
        try:
            await until
        finally:
            self.flowing = False
        await asyncio.wait([clients], timeout=PATIENCE_S)
        ledger.give_up()
        if not clients.cancel():
            clients.result()
