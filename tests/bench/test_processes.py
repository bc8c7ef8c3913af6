"""The benchmark counts all of a server's processes, and leaves none behind."""

import sys

import psutil
from harness import wait_until

from bench.processes import Command, ProcessTree

CHILD_BYTES = 64 << 20
# A child that is hard to find and hard to end: it has its own session, and ignores SIGTERM.
FAMILY = f"""
import os, signal, time
if os.fork() == 0:
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    held = b"x" * {CHILD_BYTES}
    print(os.getpid(), flush=True)
time.sleep(60)
"""


def test_a_child_in_its_own_session_is_weighed_and_ended(tmp_path):
    with ProcessTree(Command([sys.executable, "-c", FAMILY]), tmp_path, grace_s=0.1) as tree:
        child = psutil.Process(int(wait_until(tree.log_tail)))
        assert tree.pids() == {child.pid, child.ppid()}
        assert CHILD_BYTES < tree.pss_bytes() < 2 * CHILD_BYTES
    assert psutil.Process().children() == []
    wait_until(lambda: not child.is_running(), "the child to be reaped")


def test_a_launcher_is_not_weighed(tmp_path):
    with ProcessTree(Command(["sleep", "60"], is_launcher=True), tmp_path) as tree:
        assert not tree.has_exited()
        assert tree.pss_bytes() == 0


def test_an_exit_is_noticed(tmp_path):
    with ProcessTree(Command(["echo", "last words"]), tmp_path) as tree:
        wait_until(tree.has_exited)
        assert tree.log_tail() == "last words\n"


def test_a_frozen_tree_is_stopped_whole_and_still_ends(tmp_path):
    with ProcessTree(Command([sys.executable, "-c", FAMILY]), tmp_path, grace_s=0.1) as tree:
        wait_until(tree.log_tail)
        family = [psutil.Process(pid) for pid in tree.pids()]
        tree.freeze()
        wait_until(lambda: {member.status() for member in family} == {psutil.STATUS_STOPPED})
    wait_until(lambda: not any(member.is_running() for member in family))
