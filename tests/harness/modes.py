"""Handlers for the scheduling modes, written as for TorchServe, which the comparison runs too."""

# Counts from 0 to the request's "steps", one number a step, each with the step's batch size.
COUNTER = """
import json, os, time

class Counter:
    def initialize(self, context):
        self.state = {}

    def handle(self, rows, context):
        if context.get_request_header(0, "describe") == "True":
            return [{"batch": len(rows)}]
        states = []
        for index, row in enumerate(rows):
            request_id = context.request_ids[index]
            if request_id in self.state:
                assert row == {}, row
            else:
                self.state[request_id] = {"at": -1, **row["body"]}
            states.append(self.state[request_id])
            states[-1]["at"] += 1
            if "closes" in states[-1]:
                context.set_response_header(
                    index, context.header_key_sequence_end, context.get_sequence_id(index)
                )
        for state in states:
            time.sleep(state.get("sleep", 0))
            if state.get("raise_at") == state["at"]:
                raise ValueError("a bad step")
        context.stopping_criteria = [self.criterion(state) for state in states]
        if "no_criteria" in states[0]:
            context.stopping_criteria = []
        return [self.line(state, len(rows)) for state in states]

    def line(self, state, batch):
        return json.dumps([state["at"], batch]) + "\\n"

    def criterion(self, state):
        def stops(output):
            if "bad_criterion" in state:
                raise KeyError("no such state")
            if "until" in state:
                return os.path.exists(state["until"])
            return state["at"] >= state["steps"] - 1 if "steps" in state else None

        return stops
"""

# Adds up each sequence's numbers.
ADDER = """
import os, time

class Adder:
    def initialize(self, context):
        self.sums = {}

    def handle(self, rows, context):
        ids = [context.get_sequence_id(index) for index in range(len(rows))]
        assert len(set(ids)) == len(ids), ids
        answers = []
        for index, (name, row) in enumerate(zip(ids, rows)):
            order = row["body"]
            if "hold" in order:
                open(order["hold"] + ".held", "w").close()
                while not os.path.exists(order["hold"]):
                    time.sleep(0.002)
            self.sums[name] = self.sums.get(name, 0) + order["add"]
            context.set_response_header(index, context.header_key_sequence_id, name)
            start = context.get_request_header(index, context.header_key_sequence_start)
            answer = {"sum": self.sums[name], "start": start}
            if "where" in order:
                answer.update(pid=os.getpid(), batch=len(rows))
            answers.append(answer)
        return answers
"""

# A request that "waits" is answered only after another has "set" that name.
MEETING = """
import asyncio, collections, os, time
from ts.handler_utils.utils import send_intermediate_predict_response

class Meeting:
    def initialize(self, context):
        self.events = collections.defaultdict(asyncio.Event)
        self.waiting = self.cancelled = 0

    async def handle(self, rows, context):
        return [await self.obey(row["body"], index, context) for index, row in enumerate(rows)]

    async def obey(self, order, index, context):
        request_id = context.request_ids[index]
        for chunk in order.get("chunks", []):
            send_intermediate_predict_response([chunk], {0: request_id}, "", 200, context)
            await asyncio.sleep(0)
        if "set" in order:
            self.events[order["set"]].set()
        if "wait" in order:
            self.waiting += 1
            try:
                await self.events[order["wait"]].wait()
            except asyncio.CancelledError:
                self.cancelled += 1
                raise
            finally:
                self.waiting -= 1
        if "block" in order:
            time.sleep(order["block"])
        if "raise" in order:
            raise ValueError(order["raise"])
        if "census" in order:
            return {"waiting": self.waiting, "cancelled": self.cancelled, "pid": os.getpid()}
        assert context.request_ids[index] == request_id
        return order.get("tag", "done")
"""

# Each rank adds its own share of the number, so a right sum needs them all.
ALL_REDUCE = """
import os
import torch
import torch.distributed as dist

class AllReduce:
    def initialize(self, context):
        self.rank = int(os.environ["LOCAL_RANK"])
        if context.model_yaml_config.get("broken_rank") == self.rank:
            raise RuntimeError("this rank has no weights")
        dist.init_process_group("gloo")
        pids = torch.zeros(dist.get_world_size(), dtype=torch.int64)
        pids[self.rank] = os.getpid()
        dist.all_reduce(pids)
        self.pids = pids.tolist()

    def handle(self, rows, context):
        total = torch.tensor([row["body"]["n"] * (self.rank + 1) for row in rows])
        dist.all_reduce(total)
        if self.rank == 0:
            return [
                {"pids": self.pids} if "where" in row["body"] else {"sum": value}
                for row, value in zip(rows, total.tolist())
            ]
"""
