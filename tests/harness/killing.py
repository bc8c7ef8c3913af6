"""Kills a program before each call that changes a file, in turn: see native/killer.c."""

import contextlib
import os
import shutil
from pathlib import Path
from typing import NamedTuple

import psutil

from harness.client import wait_until
from harness.files import ROOT, build_library
from harness.puppet import is_alive

RECORD_BYTES = 2048


class Call(NamedTuple):
    thread: str
    kind: str
    path: str
    to: str


def build_killer(folder):
    source = ROOT / "tests/native/killer.c"
    return build_library(folder / "killer.so", source, "-O1", "-D_GNU_SOURCE")


def preloading(library, **variables):
    sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return {"LD_PRELOAD": library, "ASAN_OPTIONS": sanitizer, **variables}


def wait_for_session_to_end(leader):
    def members():
        for pid in psutil.pids():
            with contextlib.suppress(ProcessLookupError):
                if os.getsid(pid) == leader and is_alive(pid):
                    yield pid

    wait_until(lambda: not list(members()), "every process of the killed one to end")


def is_draft(path):
    return any(part.startswith(".torchd-") for part in Path(path).parts)


def assert_outlasts_a_power_cut(calls, is_kept):
    """Data is synced before it gets a name that `is_kept`, and the name before the next step."""
    unsynced, unsynced_folder, named = set(), {}, 0
    for call, after in zip(calls, [*calls[1:], None], strict=True):
        if after and call.kind == "name" and call[:3] == after[:3]:
            continue  # it failed, and the file gets another name
        if call.kind == "write":
            unsynced.add(call.path)
        elif call.kind == "syncfs":
            unsynced.clear()
        elif call.kind == "fsync":
            unsynced.discard(call.path)
            if unsynced_folder.get(call.thread) == Path(call.path):
                del unsynced_folder[call.thread]
        elif call.kind == "name" and call.path in unsynced and not is_kept(call.to):
            unsynced.add(call.to)
        elif call.kind in ("name", "remove") and is_kept(call.to or call.path):
            assert call.thread not in unsynced_folder, call
            if call.to:
                assert not [p for p in unsynced if f"{p}/".startswith(f"{call.path}/")], call
                unsynced_folder[call.thread] = Path(call.to).parent
                named += 1
    assert not unsynced_folder
    return named


class Sweep:
    """`folder` is the program's world, which each run finds as it is when `run` is called."""

    def __init__(self, library, folder, is_whole):
        self.library, self.is_whole = library, is_whole
        self.folder, self.saved = folder / "world", folder / "saved"
        self.journal = folder / "journal"
        self.folder.mkdir()

    def run(self, act, check, **variables):
        """`act(env)` runs the program to its end in a session of its own, and returns the process.

        `check()` follows each run. Returns the calls of a run that was not killed.
        """
        shutil.copytree(self.folder, self.saved, symlinks=True)
        process, calls = self._attempt(act, None, variables)
        assert process.returncode == 0
        check()
        moments = range(1, len(calls) + 1) if self.is_whole else self._sample(calls)
        kills = 0
        for moment in moments:
            process, made = self._attempt(act, moment, variables)
            print(f"run {moment} of {len(calls)} ended at {made[:moment][-1]}")
            # Threads may take turns otherwise than in the first run, and so make fewer calls.
            assert process.returncode == (-9 if len(made) >= moment else 0)
            kills += process.returncode != 0
            check()
        assert kills > len(moments) / 2
        print(f"{kills} kills")
        return calls

    @staticmethod
    def _sample(calls):
        """Before the last few names that are given, where most can go wrong, and a last write."""

        def last(kind, count):
            return [i for i, call in enumerate(calls, 1) if call.kind == kind][-count:]

        return sorted({*last("name", 3), *last("write", 1), len(calls) // 2})

    def _attempt(self, act, moment, variables):
        shutil.rmtree(self.folder)
        shutil.copytree(self.saved, self.folder, symlinks=True)
        self.journal.write_bytes(b"")
        env = preloading(self.library, KILLER_JOURNAL=self.journal, KILLER_AT=moment)
        process = act({**env, "KILLER_ROOT": self.folder, **variables})
        wait_for_session_to_end(process.pid)
        data = self.journal.read_bytes()
        records = (data[at : at + RECORD_BYTES] for at in range(0, len(data), RECORD_BYTES))
        return process, [Call(*record.rstrip(b"\0").decode().split("\t")) for record in records]
