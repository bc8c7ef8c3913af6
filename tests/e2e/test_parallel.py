"""Workers that are groups of ranks under torchrun, on the CPU."""

import os
import signal
import textwrap

import pytest
from harness import python_of, together, wait_until, write_model
from harness.modes import ALL_REDUCE, COUNTER
from harness.puppet import is_alive

pytestmark = pytest.mark.timeout(120)

TWO_RANKS = "parallelType: tp\ntorchrun: {nproc-per-node: 2}\n"


@pytest.fixture
def register(start, store):
    def run(source, config, python="torch"):
        write_model(store / "m", source, config=config)
        server = start(env={"TORCHD_PYTHON": python_of(python)})
        return server, server.manage("POST", "/models?url=m", timeout=100)

    return run


def rank_pids(server):
    return server.predict("m", json={"n": 0, "where": 1}, timeout=100).json()["pids"]


def test_ranks_share_each_batch_restart_together_and_die_with_the_server(register):
    server, reply = register(ALL_REDUCE, f"{TWO_RANKS}batchSize: 4\nmaxBatchDelay: 5")
    assert reply.status == 200, reply.text
    replies = together(lambda n: server.predict("m", json={"n": n}), range(12))
    assert [reply.json()["sum"] for reply in replies] == [3 * n for n in range(12)]
    described = server.describe("m")
    assert (described["parallelType"], described["parallelLevel"]) == ("tp", 2)

    old = rank_pids(server)
    os.kill(old[1], signal.SIGKILL)
    wait_until(lambda: server.describe("m")["workers"][0]["restarts"], "a restart")
    new = rank_pids(server)
    assert not any(map(is_alive, old))
    server.process.kill()
    server.process.wait()
    wait_until(lambda: not any(map(is_alive, new)), "the ranks to end")


@pytest.mark.full
def test_rank_that_cannot_load_is_named_while_the_other_waits_for_it(register):
    _, reply = register(ALL_REDUCE, f"{TWO_RANKS}broken_rank: 1")
    assert "rank 1: RuntimeError: this rank has no weights" in reply.json()["message"]


@pytest.mark.full
def test_ranks_leave_no_process_and_no_folder_behind(register, tmp_path):
    source = f"""
        import subprocess
        def handle(data, context):
            child = subprocess.Popen(["sleep", "100"])
            open(f"{tmp_path}/child-{{child.pid}}", "w").close()
    """
    server, reply = register(source, TWO_RANKS)
    assert reply.status == 200, reply.text
    children = [int(path.name.partition("-")[2]) for path in tmp_path.glob("child-*")]
    assert [is_alive(child) for child in children] == [True, True]
    server.stop()
    wait_until(lambda: not any(map(is_alive, children)), "the ranks' children to end")
    assert list((server.folder / "tmp").glob("torchelastic*")) == []


@pytest.mark.full
def test_ranks_meet_each_request_at_the_same_step(register):
    in_step = """
        import torch, zlib
        import torch.distributed as dist

        class InStep(Counter):
            def initialize(self, context):
                super().initialize(context)
                dist.init_process_group("gloo")

            def handle(self, rows, context):
                mine = zlib.crc32(repr(context.request_ids).encode())
                both = torch.tensor(mine)
                dist.all_reduce(both)
                assert both == 2 * mine
                return super().handle(rows, context)

        del Counter
    """
    config = f"{TWO_RANKS}continuousBatching: true\nbatchSize: 3\nmaxBatchDelay: 1"
    server, _ = register(COUNTER + textwrap.dedent(in_step), config)
    lengths = range(1, 25)
    replies = together(lambda n: server.predict("m", json={"steps": n}), lengths)
    assert [len(reply.text.splitlines()) for reply in replies] == list(lengths)


@pytest.mark.full
def test_pipeline_gives_batches_to_the_first_rank_alone(register, tmp_path):
    source = f"""
        import os
        def handle(data, context):
            with open({str(tmp_path / "calls")!r}, "a") as calls:
                calls.write(f"{{os.environ['RANK']}} {{data is not None}}\\n")
            return [os.environ["OMP_NUM_THREADS"]]
    """
    config = "parallelType: PP\ntorchrun: {nproc-per-node: 2, OMP_NUMBER_THREADS: 3, nproc: 1}"
    server, _ = register(source, config)
    assert server.predict("m").text == "3"
    assert "nproc in torchrun of m is ignored" in server.log
    assert server.manage("DELETE", "/models/m").status == 200
    assert sorted((tmp_path / "calls").read_text().splitlines()) == ["0 False", "0 True", "1 False"]


def test_missing_torch_is_named(register):
    _, reply = register(COUNTER, TWO_RANKS, "bare")
    assert "needs torchrun, which comes with torch" in reply.json()["message"]
