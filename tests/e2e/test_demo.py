"""`make demo` gets a new user to an answer, and the commands that it prints work."""

import contextlib
import json
import os
import re
import shlex
import socket
import subprocess

import pytest
from harness import BUILD, ROOT, TORCHD, python_of

DEMO = ROOT / "scripts/demo.py"


def run(*command):
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=500)


def printed_command(output, word):
    return shlex.split(re.search(rf"^    (.*\b{word} .*)$", output, re.MULTILINE)[1])


def port_of(curl):
    return int(re.search(r":(\d+)/", curl[1])[1])


@pytest.mark.timeout(600)
def test_make_demo_answers_and_its_commands_work(launch, tmp_path):
    # `-o all` leaves the build under test as it is, whatever options it was made with.
    done = run("make", "-o", "all", "demo", f"BUILD={BUILD}")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "That is a 7" in done.stdout
    assert "@@" in done.stdout

    serve, curl = printed_command(done.stdout, "serve"), printed_command(done.stdout, "curl")
    # The commands' paths are relative to the checkout; starting on the same port shows that the
    # demo's own server has gone.
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    launch(serve[1:], port_of(curl), command=serve[0]).wait_ready()
    assert json.loads(run(*curl, "--noproxy", "*").stdout)["label"] == [7]


def test_demo_moves_off_a_port_that_is_taken():
    with socket.socket() as squatter:
        squatter.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        # If this fails, something else has the port, which does as well.
        with contextlib.suppress(OSError):
            squatter.bind(("127.0.0.1", 8081))
            squatter.listen()
        done = run(python_of("onnx"), DEMO, TORCHD)
    assert done.returncode == 0, done.stderr
    port = port_of(printed_command(done.stdout, "curl"))
    assert port != 8080
    assert printed_command(done.stdout, "serve")[-2:] == ["--port", str(port)]


def test_demo_fails_with_the_output_of_a_server_that_cannot_start(tmp_path):
    broken = tmp_path / "torchd"
    broken.write_text("#!/bin/sh\necho no runtime here\nexit 3\n")
    os.chmod(broken, 0o755)
    done = run(python_of("onnx"), DEMO, broken)
    assert done.returncode == 1
    assert "no runtime here" in done.stderr
    assert "exited with status 3" in done.stderr
