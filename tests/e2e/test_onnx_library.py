"""Where the worker looks for ONNX Runtime. Each Python here is an empty file: none is ever run."""

from pathlib import Path

import pytest
from harness import environment
from native import models, wire

SITE = "lib/python3.11/site-packages"


@pytest.fixture(scope="module")
def real_library():
    return next(environment("onnx").glob("lib/*/site-packages/onnxruntime/capi/libonnxruntime.so*"))


def put(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path


def library_in(site):
    return site / "onnxruntime/capi/libonnxruntime.so.1.2.3"


def venv(root, system="false"):
    put(root / "env/pyvenv.cfg", f"home = {root}/base/bin\ninclude-system-site-packages = {system}")
    (root / "env" / SITE).mkdir(parents=True, exist_ok=True)
    return link(root / "env/bin/python", put(root / "base/bin/python3.11"))


def plain(root):
    return link(root / "base/bin/python3", put(root / "base/bin/python3.11"))


def pyenv(root):
    put(root / "pyenv/version", "3.11\n")
    (root / "pyenv/versions/3.11.9").mkdir(parents=True)
    return put(root / "pyenv/shims/python3")


def pyenv_with_local_file(root):
    put(root / ".python-version", "mine\n")
    return pyenv(root)


def venv_with_pth(root):
    put(root / "env" / SITE / "a.pth", f"# note\nimport os\n{root}/lent\r\n../relative\n")
    return venv(root)


LAYOUTS = {
    "venv": (venv, f"env/{SITE}"),
    "venv that sees its base": (lambda root: venv(root, "true"), f"base/{SITE}"),
    "conda": (plain, f"base/{SITE}"),
    "link from elsewhere": (lambda root: link(root / "x/bin/python", plain(root)), f"base/{SITE}"),
    "pip on Debian": (plain, "base/local/lib/python3.11/dist-packages"),
    "apt": (plain, "base/lib/python3/dist-packages"),
    "user site": (plain, f"home/.local/{SITE}"),
    "PYTHONPATH": (venv, "on [the] path"),
    "absolute .pth line": (venv_with_pth, "lent"),
    "relative .pth line": (venv_with_pth, "env/lib/python3.11/relative"),
    "pyenv": (pyenv, f"pyenv/versions/3.11.10/{SITE}"),
    "pyenv local": (pyenv_with_local_file, f"pyenv/versions/mine/{SITE}"),
}


@pytest.fixture
def worker(tmp_path):
    env = {
        "HOME": tmp_path / "home",
        "PYTHONPATH": f"/absent:.:{tmp_path}/on [the] path",
        **dict.fromkeys(["PYTHONUSERBASE", "PYTHONNOUSERSITE", "PYENV_VERSION"], ""),
    }
    with wire.workers(tmp_path) as start:
        yield lambda **options: start(
            models.DIGITS / "digits.onnx", **{"environments": [], "env": env, **options}
        )


@pytest.mark.parametrize(("make_python", "site"), LAYOUTS.values(), ids=LAYOUTS)
def test_the_interpreters_packages_come_before_other_environments(
    worker, tmp_path, make_python, site
):
    broken = put(library_in(tmp_path / site), "not a library")
    w = worker(python=make_python(tmp_path), environments=[environment("onnx")])
    assert not w.ready
    named = w.loaded["message"].split(": ")[1]
    assert Path(named).resolve() == broken.resolve()


def test_a_library_in_the_interpreters_environment_serves(worker, tmp_path, real_library):
    link(library_in(tmp_path / "env" / SITE), real_library)
    w = worker(python=venv(tmp_path))
    assert w.answers((models.DIGITS / "seven.json").read_bytes())[0]["label"] == [7]


@pytest.mark.parametrize("site", [f"base/{SITE}", f"home/.local/{SITE}", "."])
def test_what_a_venv_cannot_import_is_not_used(worker, tmp_path, site):
    put(library_in(tmp_path / site), "not a library")
    assert worker(python=venv(tmp_path), environments=[environment("onnx")]).ready


@pytest.mark.parametrize("as_folder", [False, True])
def test_the_setting_comes_first(worker, tmp_path, real_library, as_folder):
    put(library_in(tmp_path / "env" / SITE), "not a library")
    setting = real_library.parent if as_folder else real_library
    assert worker(python=venv(tmp_path), settings={"onnxruntime_library": setting}).ready


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("/absent.so", "the setting onnxruntime_library: cannot load a library: /absent.so"),
        (wire.LIB, "holds no libonnxruntime.so"),
        ("libm.so.6", "that library is not ONNX Runtime"),
    ],
)
def test_a_wrong_setting_is_an_error_not_a_fallback(worker, setting, message):
    w = worker(environments=[environment("onnx")], settings={"onnxruntime_library": setting})
    assert message in w.loaded["message"]


def test_absence_says_where_it_looked_and_what_to_do(worker, tmp_path):
    python = venv(tmp_path)
    message = worker(python=python).loaded["message"]
    assert f"Run `pip install onnxruntime` in the environment of {python}" in message
    assert "set onnxruntime_library" in message
    assert f"{tmp_path}/env/{SITE}/onnxruntime/capi" in message


@pytest.mark.parametrize("threads", [1, 3])
def test_the_runtime_starts_only_the_threads_that_it_is_given(worker, threads):
    w = worker(environments=[environment("onnx")], threads=threads, settings={"log_level": "info"})
    assert len(list(Path(f"/proc/{w.process.pid}/task").iterdir())) == threads
    assert w.log == ""
