"""Installs torchd as users do, and runs it with nothing activated and no compiler on PATH."""

import json
import os
import subprocess

from harness.files import ROOT, environment, python_of

DIGITS = ROOT / "examples/digits"
# The harness would name the workers' Python, and the shell that runs the tests a great deal more.
UNAIDED = {**dict.fromkeys(os.environ), "TORCHD_PYTHON": None, "PATH": "/nonexistent"}
WHERE = "import sys\ndef handle(rows, context):\n    return rows and [sys.prefix for _ in rows]\n"


def run(*command, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, errors="replace", **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Venv:
    """A new environment. It is lent the packages of the cached ones in `sees`, if any, where pip
    finds them installed, so that torch's gigabytes are not fetched again."""

    def __init__(self, path, *sees):
        self.path, self.torchd = path, path / "bin/torchd"
        self._pips_python = python_of(sees[0] if sees else "bare")
        run(self._pips_python, "-m", "venv", "--without-pip", path)
        (self.site,) = path.glob("lib/*/site-packages")
        for name in sees:
            (lent,) = environment(name).glob("lib/python3.??/site-packages")
            (self.site / f"{name}.pth").write_text(f"{lent}\n")

    def pip(self, *args, path="/nonexistent"):
        pip = [self._pips_python, "-m", "pip", "--python", self.path / "bin/python"]
        return run(*pip, *args, env={**os.environ, "PATH": path}, cwd=self.path)

    def files(self):
        return {path for path in self.path.rglob("*") if not path.is_dir()}


def assert_runs_a_handler(serve, command, folder, prefix, env=None):
    (folder / "where.py").write_text(WHERE)
    server = serve(folder / "where.py", command=command, env={**UNAIDED, **(env or {})})
    assert server.predict("where", "x").text == str(prefix)


def assert_runs_onnx(serve, command, env=None):
    server = serve(DIGITS / "digits.onnx", command=command, env={**UNAIDED, **(env or {})})
    seven = json.loads((DIGITS / "seven.json").read_text())
    assert server.predict("digits", json=seven).json()["label"] == [7]
    assert server.describe("digits")["runtime"] == "onnx"
    return server


def runtimes_of_the_doubler(serve, command, folder, *args):
    """What serves the .pt2, and what the TorchScript file."""
    files = folder / "package.pt2", folder / "script.pt"
    server = serve(*files, *args, command=command, env=UNAIDED)
    for file in files:
        assert server.predict(file.stem, json=[[1.5, 2.0]]).json() == [[3.0, 4.0]]
    return [server.describe(file.stem)["runtime"] for file in files]


def assert_runs_llama_cpp(serve, command, folder, *args):
    case = json.loads((folder / "expected.json").read_text())["tied"][0]
    server = serve(f"m={folder / 'tied.bin'}", *args, command=command, env=UNAIDED)
    ask = {"model": "m", "prompt": case["prompt"], "max_tokens": 8, "temperature": 0}
    text = server.infer("POST", "/v1/completions", json=ask).json()["choices"][0]["text"]
    assert text and case["text"].startswith(text)
    assert server.describe("m")["runtime"] == "llama"
