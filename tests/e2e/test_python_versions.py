"""The worker and the ts package on the oldest and the newest Python and torch.

The tests of the built-in handlers and of the formats run in these environments too.
"""

import os
import subprocess
import sys

import pytest
from harness import ROOT, python_of

pytestmark = [pytest.mark.full, pytest.mark.timeout(1800)]
ENVIRONMENTS = ["oldest", "newest"]
# These say at import that torchd leaves them out, or that they need a GPU's package.
MAY_REFUSE = ("model_service_worker", "dali", "deepspeed", "llm", "pippy")


def run(env, source):
    paths = {**os.environ, "PYTHONPATH": str(ROOT / "python")}
    return subprocess.check_output([python_of(env), "-B", "-c", source], env=paths, text=True)


@pytest.mark.parametrize(
    ("env", "wanted"),
    [("oldest", "(3, 8) 1.4 True False False"), ("newest", "(3, 15) 2.16 False True True")],
)
def test_each_environment_is_what_its_name_says(env, wanted):
    source = """if True:
        import sys, torch
        from ts.torch_handler.base_handler import PROFILER_AVAILABLE, PT230_AVAILABLE
        release = ".".join(torch.__version__.split(".")[:2])
        has_load = hasattr(torch.jit, "load")
        print(sys.version_info[:2], release, has_load, PT230_AVAILABLE, PROFILER_AVAILABLE)
    """
    assert run(env, source).strip() == wanted


@pytest.mark.parametrize("env", ENVIRONMENTS)
def test_every_module_imports(env):
    paths = [path.relative_to(ROOT / "python") for path in (ROOT / "python").glob("*/**/*.py")]
    names = [".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in paths]
    assert "ts.torch_handler.text_classifier" in names
    source = f"""if True:
        import importlib
        for name in {names}:
            try:
                importlib.import_module(name)
            except ImportError as error:
                if not any(word in name for word in {MAY_REFUSE}):
                    print(name, error)
    """
    assert run(env, source) == ""


@pytest.mark.parametrize("env", ENVIRONMENTS)
def test_the_worker_speaks_the_wire(env, tmp_path):
    command = [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path}", "tests/python"]
    variables = {**os.environ, "TORCHD_PYTHON": str(python_of(env))}
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-10000:]
