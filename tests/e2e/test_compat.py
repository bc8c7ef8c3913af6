"""The binary as `torchserve`, `torchd compat`, and the `model_archiver` library."""

import os
import subprocess
import venv

import pytest
from harness import BUILD, TORCHD, free_ports, request, run_torchd
from harness.commands import run_ours, run_program
from harness.server import torchd_env

COMMANDS = ["torch-model-archiver", "torch-workflow-archiver", "torchserve"]


@pytest.mark.parametrize(
    ("args", "env", "status", "line"),
    [
        ("--version", {}, 0, "TorchServe Version is 0.12.0"),
        ("--stop", {}, 0, "TorchServe is not currently running."),
        ("", {}, 1, "Missing mandatory parameter --model-store"),
        ("--model-st none", {}, 1, "--model-store directory not found: none"),
        ("--ts none", {}, 1, "--ts-config file not found: none"),
        (
            "",
            {"TEMP": "no"},
            1,
            "Invalid temp directory: no, please check TEMP environment variable.",
        ),
    ],
)
def test_torchserve_prints_its_lines_on_stdout(tmp_path, args, env, status, line):
    done = run_ours(tmp_path, f"torchserve {args}", env)
    assert (done.returncode, done.stdout, done.stderr) == (status, line + "\n", "")


@pytest.mark.parametrize("args", ["--st", "--start --stop", "--stop -v", "serve", "--model-store"])
def test_torchserve_usage_error_goes_to_stderr(tmp_path, args):
    done = run_ours(tmp_path, f"torchserve {args}")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("torchserve: error: ")


@pytest.fixture
def env(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    return tmp_path / "env"


@pytest.fixture
def linked(env, tmp_path):
    done = run_torchd(tmp_path, "compat", "link", env)
    assert done.returncode == 0, done.stdout
    return env


def commands_in(env):
    return sorted(path.name for path in env.glob("bin/torch*"))


def run_python(env, source):
    return run_program(env / "bin/python", env.parent, ["-c", source])


def test_torchserve_without_arguments_starts_on_its_environments_python(linked, tmp_path, puppet):
    port, torchserve = free_ports(), linked / "bin/torchserve"
    (tmp_path / "config.properties").write_text(
        f"port={port}\nmodel_store=store\nload_models=puppet\ndefault_workers_per_model=1\n"
        "disable_token_authorization=true\n"
    )
    variables = torchd_env(tmp_path, {"TORCHD_PYTHON": None})
    (tmp_path / "tmp/.model_server.pid").write_text("99999999")
    with (tmp_path / "log").open("w") as log:
        started = subprocess.run([torchserve], cwd=tmp_path, env=variables, stdout=log, stderr=log)
    try:
        assert started.returncode == 0
        assert "Removing orphan pid file.\n" in (tmp_path / "log").read_text()
        python = request(port, "POST", "/predictions/puppet", json={}).json()["python"]
        assert python == str(linked / "bin/python3")
        again = run_program(torchserve, tmp_path, [])
        assert again.returncode == 1
        assert again.stdout.endswith(
            "TorchServe is already running, please use torchserve --stop to stop TorchServe.\n"
        )
    finally:
        stopped = run_program(torchserve, tmp_path, ["--stop", "--foreground"])
    assert (stopped.returncode, stopped.stdout) == (0, "")


def test_link_is_repeatable_and_unlink_undoes_it(linked, tmp_path):
    active = {"PATH": linked / "bin"}
    assert run_torchd(tmp_path, "compat", "link", env=active).returncode == 0
    assert commands_in(linked) == COMMANDS
    assert run_python(linked, "import ts.context, model_archiver").returncode == 0
    assert run_torchd(tmp_path, "compat", "unlink", env=active).returncode == 0
    assert commands_in(linked) == []
    assert "No module named 'ts'" in run_python(linked, "import ts").stderr


@pytest.mark.parametrize("name", ["bin/torchserve", "ts/__init__.py", "model_archiver/__init__.py"])
def test_link_refuses_where_the_originals_are(env, tmp_path, name):
    (site,) = env.glob("lib/*/site-packages")
    original = (env if name.startswith("bin") else site) / name
    original.parent.mkdir(exist_ok=True)
    original.write_text("# original")
    before = set(env.rglob("*"))
    done = run_torchd(tmp_path, "compat", "link", env)
    assert done.returncode == 1
    assert str(original) in done.stdout
    assert "pip uninstall" in done.stdout
    assert run_torchd(tmp_path, "compat", "unlink", env).returncode == 0
    assert set(env.rglob("*")) == before


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [("", 2, "link or unlink"), ("link none", 1, "no Python at 'none'"), ("-h", 0, "ENVIRONMENT")],
)
def test_wrong_use_of_compat_is_explained(tmp_path, args, status, message):
    done = run_torchd(tmp_path, "compat", *args.split())
    assert done.returncode == status
    assert message in done.stdout


LIBRARY_USE = """
import argparse, pathlib
from model_archiver import ModelArchiver, ModelArchiverConfig
from model_archiver.model_archiver_error import ModelArchiverError

config = ModelArchiverConfig("m", "h.py", "-x", serialized_file=pathlib.Path("w.pt"))
ModelArchiver.generate_model_archive(config)
try:
    ModelArchiver.generate_model_archive(config)
except ModelArchiverError as error:
    print(error)
args = argparse.Namespace(**{**vars(config), "force": True, "unrelated": 1})
ModelArchiver.generate_model_archive(ModelArchiverConfig.from_args(args))
"""


def test_library_writes_what_the_command_writes(linked, tmp_path):
    for name in ("h.py", "w.pt"):
        (tmp_path / name).write_text(name)
    done = run_python(linked, LIBRARY_USE)
    assert (done.returncode, done.stderr) == (0, f"Overwriting {tmp_path}/m.mar ...\n")
    assert done.stdout.startswith(f"{tmp_path}/m.mar already exists.\n")
    flags = "--model-name m --handler h.py -v=-x --serialized-file w.pt --export-path tmp"
    assert run_ours(tmp_path, f"torch-model-archiver {flags}").returncode == 0
    assert (tmp_path / "m.mar").read_bytes() == (tmp_path / "tmp/m.mar").read_bytes()


def test_installed_tree_has_the_commands_and_can_be_moved(env, tmp_path):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", tmp_path / "first"], check=True)
    prefix = (tmp_path / "first").rename(tmp_path / "second")
    assert [os.readlink(prefix / "bin" / name) for name in COMMANDS] == [TORCHD.name] * 3
    assert run_program(prefix / "bin/torchd", tmp_path, ["compat", "link", env]).returncode == 0
    assert run_python(env, "import ts; print(ts.__file__)").stdout.startswith(str(prefix))
    assert (env / "bin/torchserve").resolve() == prefix / "bin/torchd"
