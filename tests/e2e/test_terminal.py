"""Progress bars and colour: on a terminal, and nowhere else."""

import gzip
import os
import re
import signal
import subprocess
import tarfile

import pytest
from harness import TORCHD, free_ports, request, write_model
from harness.puppet import Puppet
from harness.terminal import STYLE, Terminal, run_on_terminal

GAUGE = r" \[[# ]{20}\]"
TALKER = """
import os, time
while not os.path.exists({go!r}):
    print("still loading")
    time.sleep(0.3)

def handle(rows, context):
    return rows and ["ok"]
"""
PACK = "archive --model-name big --version 1 --handler base_handler --serialized-file weights"


def has_bar(lines):
    return [line for line in lines if re.search(GAUGE, line)]


@pytest.fixture
def talker(tmp_path):
    """A model that prints as it loads, until the file `go` is there."""
    return write_model(tmp_path / "talker", TALKER.format(go=str(tmp_path / "go")))


@pytest.fixture
def weights(tmp_path):
    """They take minutes to read, and no room."""
    with (tmp_path / "weights").open("wb") as file:
        file.truncate(200 << 30)


def test_start_up_has_a_bar_that_makes_way_for_the_log(tmp_path, ports, talker, puppet):
    with Terminal(tmp_path, [TORCHD, "serve", *ports, puppet.path, talker]) as terminal:
        terminal.wait_for(rf"(?s)Loading talker{GAUGE} 1 of 2  0:0.*still loading.*{GAUGE}")
        (tmp_path / "go").touch()
        terminal.wait_for("talker 1.0 is READY")
        terminal.type("\x03")
        assert terminal.wait() == 0
    assert not has_bar(terminal.lines) and terminal.lines[-1] == "Stopped."
    for line in terminal.lines:
        assert "still" not in line or re.fullmatch(r"\S+Z INFO  \S+: still loading", line)


def test_stopped_terminal_does_not_stall_the_server(tmp_path, talker, puppet):
    port = free_ports()
    with Terminal(tmp_path, [TORCHD, "serve", "--port", port, puppet.path, talker]) as terminal:
        terminal.wait_for(GAUGE)
        terminal.type("\x13")
        (tmp_path / "go").touch()
        assert request(port, "POST", "/predictions/talker", b"").text == "ok"
        terminal.type("\x11\x03")
        assert terminal.wait() == 0


@pytest.mark.parametrize("case", ["pipe", "dumb", "json"])
def test_no_bar_where_it_does_not_belong(tmp_path, ports, talker, case):
    command = [TORCHD, "serve", *ports, talker, *["--log-format", "json"] * (case == "json")]
    env = {"TERM": "dumb"} if case == "dumb" else {"NO_COLOR": "1"} if case == "pipe" else {}
    options = {"stderr": subprocess.PIPE} if case == "pipe" else {}
    with Terminal(tmp_path, command, env, **options) as terminal:
        terminal.wait_for("(?s)(still loading.*){4}")  # longer than a bar waits
        (tmp_path / "go").touch()
        terminal.wait_for("is READY")
        terminal.process.terminate()
        assert terminal.wait() == 0
        assert not terminal.process.communicate()[1]
    assert "\x1b" not in terminal.raw and not re.search(GAUGE, terminal.raw)


@pytest.mark.parametrize("columns", [100, 30])
def test_packing_has_a_bar_that_fits_and_ctrl_c_clears_it(tmp_path, weights, columns):
    with Terminal(tmp_path, [TORCHD, *PACK.split()], columns=columns) as terminal:
        bar = terminal.wait_for(r"\r([^\r]*MB[^\r]*)\x1b\[K")[1]
        terminal.type("\x03")
        assert terminal.wait() == -signal.SIGINT
    assert len(bar) < columns
    assert columns < 100 or re.fullmatch(rf"Packing big.mar{GAUGE} [\d.]+ of 214748.4 MB, .*", bar)
    assert len(terminal.lines) == 1 and terminal.lines[0].startswith("ERROR - ")
    assert sorted(os.listdir(tmp_path)) == ["tmp", "weights"]


def test_unpacking_has_a_bar(tmp_path, ports):
    # A Mac's litter is read past and not written, so this archive is slow and needs no room.
    entry = tarfile.TarInfo(".DS_Store")
    entry.size = 16 << 30
    zeros = gzip.compress(bytes(16 << 20))
    (tmp_path / "big.tar.gz").write_bytes(gzip.compress(entry.tobuf()) + zeros * 1024)
    with Terminal(tmp_path, [TORCHD, "serve", *ports, "big.tar.gz"]) as terminal:
        terminal.wait_for(rf"\rUnpacking big.tar.gz{GAUGE} [\d.]+ of [\d.]+ MB")
        terminal.type("\x03")
        assert terminal.wait() == 0
    assert not has_bar(terminal.lines)


def test_check_has_a_bar_and_a_red_failure(tmp_path, store):
    puppet = Puppet(store)
    puppet.set("hold-load")
    (tmp_path / "in.json").write_text('{"raise": "too blue"}')
    with Terminal(tmp_path, [TORCHD, "check", puppet.path, "--input", "in.json"]) as terminal:
        terminal.wait_for(rf"\rChecking puppet{GAUGE}")
        puppet.set("load")
        assert terminal.wait() == 1
    assert not has_bar(terminal.lines) and terminal.lines[1] == "  loads as puppet 1.0 (python)"
    assert "\x1b[31m  FAILED: \x1b[0m" in terminal.raw


def test_ctrl_c_ends_check_and_leaves_nothing(tmp_path, store):
    puppet = Puppet(store)
    puppet.set("hold-load")
    with Terminal(tmp_path, [TORCHD, "check", puppet.path]) as terminal:
        terminal.wait_for(GAUGE)
        terminal.type("\x03")
        assert terminal.wait() == -signal.SIGINT
    assert terminal.lines == [f"Model {puppet.path}"]
    assert os.listdir(tmp_path / "tmp") == []


def test_export_has_a_bar_that_makes_way_for_the_converter(tmp_path, talker):
    python = tmp_path / "python"
    python.write_text(
        "#!/bin/sh\necho first\nuntil [ -e go ]; do sleep 0.05; done\necho second >&2\nexit 1\n"
    )
    python.chmod(0o755)
    with Terminal(tmp_path, [TORCHD, "export", talker, "--python", python]) as terminal:
        terminal.wait_for(rf"\rExporting talker{GAUGE}")
        (tmp_path / "go").touch()
        assert terminal.wait() == 1
    assert terminal.lines == ["first", "second"]

    (tmp_path / "go").unlink()
    reader, writer = os.pipe()
    os.close(reader)
    done = run_on_terminal(tmp_path, [TORCHD, "export", talker, "--python", python], stdout=writer)
    os.close(writer)
    assert (done.process.returncode, os.listdir(tmp_path / "tmp")) == (-signal.SIGPIPE, [])


@pytest.mark.parametrize(
    ("line", "colored"),
    [
        ("help", "\x1b[1musage:"),
        (
            "doctor --torch-library none --onnxruntime-library none --llama-library none",
            "\x1b[33mmissing\x1b[0m",
        ),
        ("banana", "\x1b[31mtorchd:\x1b[0m unknown command"),
        ("serve none --log-config= --port {port}", "\x1b[33mWARN \x1b[0m --log-config is ignored"),
    ],
)
def test_color_goes_only_to_a_terminal_that_wants_it(tmp_path, line, colored):
    command = [TORCHD, *line.format(port=free_ports()).split()]
    assert colored in run_on_terminal(tmp_path, command, env={"NO_COLOR": ""}).raw
    for env in ({"NO_COLOR": "1"}, {"TERM": "dumb"}):
        assert not STYLE.search(run_on_terminal(tmp_path, command, env=env).raw)
    with (tmp_path / "out").open("w") as out:
        run_on_terminal(tmp_path, command, stdout=out, stderr=out)
    assert STYLE.sub("", colored) in (tmp_path / "out").read_text()
    assert "\x1b" not in (tmp_path / "out").read_text()


def test_log_files_have_no_color(tmp_path, ports):
    command = [TORCHD, "serve", "none", "--log-config=", "--log-location", "logs", *ports]
    assert STYLE.search(run_on_terminal(tmp_path, command).raw)
    log = (tmp_path / "logs/ts_log.log").read_text()
    assert "WARN" in log and "\x1b" not in log


def test_check_ends_quietly_when_its_reader_has_gone(tmp_path, talker):
    reader, writer = os.pipe()
    os.close(reader)
    done = run_on_terminal(tmp_path, [TORCHD, "check", talker], stdout=writer)
    os.close(writer)
    assert (done.process.returncode, done.lines) == (-signal.SIGPIPE, [])
    assert os.listdir(tmp_path / "tmp") == []


def test_only_our_own_command_says_more_than_the_original(tmp_path):
    flags = ["--model-name", "m", "-v", "1", "--handler", "base_handler", "-f"]
    told = run_on_terminal(tmp_path, [TORCHD, "archive", *flags])
    assert told.lines == [f"Wrote {tmp_path}/m.mar"]
    (tmp_path / "m.mar").unlink()
    assert run_on_terminal(tmp_path, [TORCHD.with_name("torch-model-archiver"), *flags]).raw == ""
    assert "'torchd serve' ends on" in run_on_terminal(tmp_path, [TORCHD, "--stop"]).lines[1]
    assert len(run_on_terminal(tmp_path, [TORCHD.with_name("torchserve"), "--stop"]).lines) == 1
