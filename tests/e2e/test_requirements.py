"""Per-model requirements, from local wheels. No test here uses an index."""

import io
import os
import zipfile

import pytest
from harness import together, wait_until, write_mar
from harness.puppet import is_alive

WHEEL = "dep-1.0-py3-none-any.whl"
SOURCE = """
import sys, dep
def handle(data, context):
    return data and [[dep.WORD, dep.__file__, sys.prefix]] * len(data)
"""
BACKEND = """
import os, shutil, sys, time
def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    {action}
    return os.path.basename(shutil.copy("{wheel}", wheel_directory))
"""


def wheel(word):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in {
            "dep.py": f"WORD = {word!r}",
            "dep-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: dep\nVersion: 1.0\n",
            "dep-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            "dep-1.0.dist-info/RECORD": "",
        }.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return data.getvalue()


def project(action):
    """The files of a source tree whose build runs `action`."""
    return {
        "requirements.txt": "./project",
        "project/pyproject.toml": "[build-system]\nrequires = []\n"
        'build-backend = "backend"\nbackend-path = ["."]\n',
        "project/backend.py": BACKEND.format(action=action, wheel=WHEEL),
        f"project/{WHEEL}": wheel("built"),
    }


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def installing(start, cache):
    def run(*args, config="", **env):
        env = {
            "PIP_NO_INDEX": "1",
            "PIP_NO_CACHE_DIR": "1",
            "TORCHD_REQUIREMENTS_CACHE": cache,
            **env,
        }
        return start(*args, config=f"install_py_dep_per_model=true\n{config}", env=env)

    return run


@pytest.fixture
def model(store):
    def write(name, word="one", files=None, **options):
        files = {"requirements.txt": f"./{WHEEL}", WHEEL: wheel(word), **(files or {})}
        fields = {"requirementsFile": "requirements.txt", **options}
        write_mar(store / f"{name}.mar", SOURCE, files=files, **fields)

    return write


def installs(cache):
    return [path for path in cache.iterdir() if path.is_dir() and not path.is_symlink()]


def test_equal_requirements_are_installed_once_for_all_models_servers_and_starts(
    installing, model, cache, tmp_path
):
    model("a")
    model("b", files={"requirements.txt": f"\ufeff# ours\r\n./{WHEEL}  \r\n", "random.py": "1/0"})
    (tmp_path / "second").mkdir()
    first = installing("--models", "a.mar", "b.mar")
    second = installing("--models", "b.mar", TMPDIR=tmp_path / "second")
    asked = [(first, "a"), (first, "b"), (second, "b")]
    answers = together(lambda pair: pair[0].predict(pair[1], "x").json(), asked)
    assert answers[0][0] == "one"
    assert answers == [answers[0]] * 3
    assert len(installs(cache)) == 1
    first.stop()
    again = installing("--models", "a.mar")
    assert again.predict("a", "x").json() == answers[0]
    assert "The requirements of a are cached" in again.log


def test_changed_wheel_behind_the_same_text_is_installed_anew(installing, model):
    files = {"requirements.txt": "-r sub/more.txt", "sub/more.txt": "--find-links=.\ndep"}
    for word in ("one", "two"):
        model(word, files={**files, f"sub/{WHEEL}": wheel(word)})
    server = installing("--models", "one.mar", "two.mar")
    assert [server.predict(name, "x").json()[0] for name in ("one", "two")] == ["one", "two"]


def test_refresh_leaves_running_workers_their_files_and_old_installs_go(installing, model, cache):
    model("m")
    (unused := cache / f"{'0' * 32}-abcdefgh").mkdir(parents=True)
    os.utime(unused, (0, 0))
    server = installing("--models", "m.mar")
    before = server.predict("m", "x").json()[1]
    (used,) = installs(cache)
    os.utime(used, (0, 0))
    path = "/models?url=m.mar&model_name=n&refresh_requirements=true"
    assert server.manage("POST", path).status == 200
    assert server.predict("n", "x").json()[1] != before
    assert os.path.exists(before)


def test_use_venv_runs_workers_in_an_environment_that_sees_the_servers(installing, model, cache):
    model("m", config="useVenv: true", files={"h.py": f"import pip\n{SOURCE}"}, handler="h.py")
    server = installing("--models", "m.mar")
    word, file, prefix = server.predict("m", "x").json()
    assert (word, prefix) == ("one", str(installs(cache)[0] / "venv"))
    assert file.startswith(prefix)
    assert server.describe("m")["useVenv"] is True


def test_failed_install_gives_its_last_lines_and_is_undone(installing, model, cache):
    model("m", files={"requirements.txt": "./gone-1.0-py3-none-any.whl"})
    model("n", requirementsFile="none.txt")
    server = installing("--models", "n.mar")
    reply = server.manage("POST", "/models?url=m.mar&synchronous=false")
    assert (reply.status, reply.json()["type"]) == (400, "ModelException")
    message = reply.json()["message"]
    assert message.startswith("Custom pip package installation failed for model m")
    assert "No such file or directory" in message and "gone-1.0" in message
    assert server.manage("GET", "/models").json() == {"models": []}
    assert "none.txt, which is missing" in server.infer("GET", "/v2/health/ready").text
    assert installs(cache) == []


def test_install_that_prints_a_megabyte_completes_without_hidden_variables(installing, model):
    action = "assert 'A_SECRET' not in os.environ; print(('x' * 9999 + '\\n') * 100)"
    model("m", files=project(action))
    server = installing(config="blacklist_env_vars=A_SECRET", A_SECRET="s", PIP_VERBOSE="1")
    assert server.manage("POST", "/models?url=m.mar").status == 200
    assert server.predict("m", "x").json()[0] == "built"


def test_install_ends_with_its_model_while_others_serve(installing, model, puppet, later, tmp_path):
    mark = tmp_path / "building"
    model("m", files=project(f"print(os.getpid(), file=open('{mark}', 'w')); time.sleep(50)"))
    server = installing("--models", "puppet")
    waiting = later(server.manage, "POST", "/models?url=m.mar")
    pid = int(wait_until(lambda: mark.exists() and mark.read_text(), "the build", timeout=50))
    assert server.predict("puppet", json={}).status == 200
    assert server.describe("m")["state"] == "LOADING"
    assert server.infer("GET", "/v2/health/ready").status == 200
    assert server.manage("DELETE", "/models/m").status == 200
    assert waiting.result().status == 503
    wait_until(lambda: not is_alive(pid), "the build to be killed")


def test_install_has_a_time_limit(installing, model):
    model("m", files=project("time.sleep(50)"))
    reply = installing(config="install_timeout=1").manage("POST", "/models?url=m.mar")
    assert (reply.status, "install_timeout, 1 s" in reply.text) == (400, True)


def test_requirements_that_are_not_installed_are_named(start, model):
    model("m")
    log = start("--models", "m.mar").log
    assert "requirements.txt, are not installed: set install_py_dep_per_model=true" in log


def test_requirements_as_powershell_saves_them_are_installed(installing, model):
    model("m", files={"requirements.txt": f"# Größe\r\n./{WHEEL}\r\n".encode("utf-16")})
    assert installing("--models", "m.mar").predict("m", "x", timeout=50).json()[0] == "one"
