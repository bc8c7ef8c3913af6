"""The wheel of the build under test, installed outside the checkout."""

import email
import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
import zoo
from harness import BUILD, ROOT, python_of, write_mar
from harness.collector import Collector
from harness.installs import (
    UNAIDED,
    WHERE,
    Venv,
    assert_runs_a_handler,
    assert_runs_llama_cpp,
    assert_runs_onnx,
    run,
    runtimes_of_the_doubler,
)
from harness.keys import server_tls
from harness.origin import Origin

pytestmark = pytest.mark.timeout(600)
full = pytest.mark.full
# What manylinux lets a wheel expect of every system.
SYSTEMS_OWN = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+|z))\.so")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    (dist / "torchd-0.0.1-py3-none-any.whl").touch()
    run(python_of("wheel"), ROOT / "scripts/make_wheel.py", BUILD, dist)
    (only,) = dist.iterdir()
    return only


@pytest.fixture(scope="module")
def base(wheel, tmp_path_factory):
    # A path as awkward as a user's may be.
    venv = Venv(tmp_path_factory.mktemp("base") / "my {env} [1]")
    venv.pip("install", "--no-index", wheel)
    return venv


@pytest.fixture(scope="module")
def with_onnx(wheel, tmp_path_factory):
    venv = Venv(tmp_path_factory.mktemp("onnx") / "env")
    venv.pip("install", f"{wheel}[onnx]")
    return venv


def is_elf(path):
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def test_wheel_is_small_and_holds_what_an_install_does(wheel, tmp_path):
    assert wheel.stat().st_size < 30e6
    assert re.fullmatch(r"torchd-[\d.]+-py3-none-manylinux_2_\d+_\w+\.whl", wheel.name)
    with zipfile.ZipFile(wheel) as archive:
        names = {name.partition(".data/data/")[2] for name in archive.namelist()} - {""}
    run("cmake", "--install", BUILD, "--prefix", tmp_path, "--strip")
    files = [path for path in tmp_path.rglob("*") if path.is_file() and not path.is_symlink()]
    bundled = {name for name in names if name.startswith("lib/torchd/libs/")}
    assert names - bundled == {str(path.relative_to(tmp_path)) for path in files}
    plugins = ("onnx", "aoti", "llama", "torchscript", "torchscript-shim")
    assert {f"lib/torchd/runtimes/{name}.so" for name in plugins} <= names
    assert not [name for name in bundled if re.search("lib(torch|c10|onnx|llama|ggml)[^/]*$", name)]


def test_extras_pin_what_the_runtimes_were_built_for(base):
    (info,) = base.site.iterdir()  # and so the base install brought nothing else
    metadata = email.message_from_bytes((info / "METADATA").read_bytes())
    extras = {}
    for line in metadata.get_all("Requires-Dist"):
        requirement, extra = re.fullmatch(r'(.*); extra == "(.*)"', line).groups()
        extras.setdefault(extra, set()).add(requirement)
    torch, llama = (
        (base.path / f"lib/torchd/runtimes/{name}.version").read_text().strip()
        for name in ("torchscript", "llama")
    )
    assert extras == {
        "onnx": {"onnxruntime"},
        "torch": {f"torch=={torch}", "numpy"},
        "llm": {f"llama-cpp-python=={llama}"},
        "tensorrt": {f"torch=={torch}", "torch-tensorrt"},
        "ipex": {"torch==2.8.*", "intel-extension-for-pytorch==2.8.*"},
    }
    assert metadata["License-Expression"] == "Apache-2.0"
    shipped = {path for path in (info / "licenses").rglob("*") if path.is_file()}
    assert {info / "licenses" / name for name in metadata.get_all("License-File")} == shipped


def test_every_bundled_library_has_its_licence_and_names_its_source(base):
    (folder,) = base.site.glob("*.dist-info/licenses/bundled")
    table = (folder / "README").read_text().partition("SOURCE=VERSION\n")[2]
    rows = {file: rest for file, *rest in map(str.split, table.splitlines())}
    assert set(rows) == {*os.listdir(base.path / "lib/torchd/libs"), "(compiled-in)"}
    for package, source in rows.values():
        terms = (folder / package / "copyright").read_text(errors="replace")
        assert "copyright" in terms.lower() and re.fullmatch(r"[\w.+-]+=\d\S*", source)
        for name in os.listdir("/usr/share/common-licenses"):
            if re.search(rf"common-licenses/{re.escape(name)}(?![\w-]|\.\d)", terms):
                assert (folder / "common" / name).stat().st_size > 1000
    # The LGPL's third version is only a rider to the GPL's.
    assert {"LGPL-2.1", "LGPL-3", "GPL-3"} <= set(os.listdir(folder / "common"))


def test_no_program_or_plugin_takes_more_from_the_system_than_manylinux_allows(base):
    files = [path for path in base.files() if not path.is_symlink() and is_elf(path)]
    assert base.torchd in files  # the binary itself, with no launcher before it
    for path in files:
        found = re.findall(
            r"(\S+) => (not found|.*(?= \())", run("ldd", path, env={"PATH": os.defpath})
        )
        for name, place in found:
            is_bundled = Path(place).resolve().parent == base.path / "lib/torchd/libs"
            is_torchs = path.name == "torchscript-shim.so" and re.match("lib(torch|c10)", name)
            assert is_bundled or is_torchs or SYSTEMS_OWN.match(name), (path, name, place)


def test_base_install_runs_a_handler_on_its_own_python(serve, base, tmp_path):
    assert_runs_a_handler(serve, base.torchd, tmp_path, base.path)


def test_link_leads_to_the_installs_python_even_beside_another(serve, base, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python3").symlink_to(python_of("bare").resolve())
    (tmp_path / "bin/torchd").symlink_to(base.torchd)
    assert_runs_a_handler(serve, "torchd", tmp_path, base.path, {"PATH": tmp_path / "bin"})


def test_onnx_extra_serves_natively_and_loads_nothing_else_of_the_systems(
    serve, with_onnx, tmp_path
):
    trace = {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": tmp_path / "ld"}
    assert_runs_onnx(serve, with_onnx.torchd, trace).stop()
    logs = "".join(path.read_text() for path in tmp_path.glob("ld.*"))
    loaded = set(map(Path, re.findall(r"calling init: (.*)", logs)))
    assert [path for path in loaded if path.name.startswith("libonnxruntime")]
    outside = {path.name for path in loaded if not path.is_relative_to(with_onnx.path)}
    assert not [name for name in outside if not SYSTEMS_OWN.match(name)]


def test_user_install_finds_the_python_that_made_it(serve, wheel, with_onnx, tmp_path):
    python, user = python_of("bare").resolve(), {"PYTHONUSERBASE": str(tmp_path / "user")}
    pip = [python_of("bare"), "-m", "pip", "--python", python, "install", "--no-index", "--user"]
    run(*pip, wheel, env={**os.environ, **user, "PIP_BREAK_SYSTEM_PACKAGES": "1"})
    (site,) = tmp_path.glob("user/lib/python*/site-packages")
    (site / "onnxruntime").symlink_to(with_onnx.site / "onnxruntime")
    (tmp_path / "path").mkdir()
    (tmp_path / "path" / site.parent.name).symlink_to(python)
    (tmp_path / "path/python3").symlink_to(shutil.which("false"))
    torchd, env = tmp_path / "user/bin/torchd", {**user, "PATH": str(tmp_path / "path")}
    prefix = run(python, "-c", "import sys; print(sys.prefix, end='')")
    assert_runs_a_handler(serve, torchd, tmp_path, prefix, env)
    assert_runs_onnx(serve, torchd, env)
    run(torchd, "compat", "link", env=env)
    assert "0.12.0" in run(tmp_path / "user/bin/torchserve", "--version", env=env)
    assert run(python, "-c", "import ts; print(ts.__file__)", env=env).startswith(
        f"{tmp_path}/user"
    )


def test_uninstall_leaves_nothing(serve, wheel, tmp_path):
    venv = Venv(tmp_path / "env")
    before = venv.files()
    venv.pip("install", "--no-index", wheel)
    run(venv.torchd, "compat", "link", env={"PATH": "/nonexistent"})
    assert_runs_a_handler(serve, venv.torchd, tmp_path, venv.path)
    assert "0.12.0" in run(venv.path / "bin/torchserve", "--version")
    run(venv.path / "bin/python", "-c", "import ts.context, model_archiver", cwd=tmp_path)
    run(venv.torchd, "compat", "unlink", env={"PATH": "/nonexistent"})
    venv.pip("uninstall", "--yes", "torchd")
    assert venv.files() == before
    assert not (venv.path / "lib/torchd").exists()


def test_torchserves_own_files_are_left_alone(serve, wheel, tmp_path):
    venv = Venv(tmp_path / "env")
    originals = ("torchserve", "torch-model-archiver", "torch-workflow-archiver")
    venv.pip("install", "--no-deps", "--no-compile", *originals)
    before = {path: path.read_bytes() for path in venv.files()}
    assert venv.path / "bin/torchserve" in before
    venv.pip("install", "--no-index", "--no-compile", wheel)
    assert_runs_a_handler(serve, venv.torchd, tmp_path, venv.path)
    refused = subprocess.run([venv.torchd, "compat", "link"], capture_output=True, text=True)
    assert refused.returncode == 1 and "already has TorchServe's own" in refused.stderr
    venv.pip("uninstall", "--yes", "torchd")
    assert {path: path.read_bytes() for path in venv.files()} == before


def test_authorities_are_found_where_another_distribution_keeps_them(serve, base, tmp_path):
    tls = server_tls(tmp_path)
    as_on_suse = tmp_path / "as_on_suse"
    steps = 'mount -t tmpfs none /etc/ssl; cp a.crt /etc/ssl/ca-bundle.pem; exec "$@"'
    unshare = f"unshare --user --map-root-user --mount sh -ec '{steps}' sh"
    as_on_suse.write_text(f'#!/bin/sh\nexec {unshare} "{base.torchd}" "$@"\n')
    as_on_suse.chmod(0o755)
    with Origin(tls) as origin, Collector(tls) as collector:
        origin.paths["/m.mar"] = write_mar(tmp_path / "m.mar", WHERE).read_bytes()
        env = {**UNAIDED, "PATH": os.defpath, "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
        server = serve(f"{origin.url}/m.mar", "--tracing", command=as_on_suse, env=env)
        assert server.predict("m", "x").text == str(base.path)
        server.stop()
        assert collector.spans


@full
@pytest.mark.timeout(1800)
def test_torch_extra_serves_both_kinds_of_file_natively(serve, wheel, tmp_path):
    venv = Venv(tmp_path / "env", "torch")
    assert "Requirement already satisfied: torch==" in venv.pip("install", f"{wheel}[torch]")
    served = runtimes_of_the_doubler(serve, venv.torchd, zoo.made("doubler"))
    assert served == ["aoti", "torchscript"]


@full
@pytest.mark.timeout(1800)
def test_beside_another_torch_python_serves_torchscript(serve, wheel, tmp_path):
    venv = Venv(tmp_path / "env", "newest")
    venv.pip("install", "--no-index", wheel)
    assert runtimes_of_the_doubler(serve, venv.torchd, zoo.made("doubler")) == ["aoti", "python"]


@full
@pytest.mark.timeout(1800)
def test_llm_extra_serves_through_llama_cpp(serve, wheel, tmp_path):
    venv = Venv(tmp_path / "env", "llm")
    venv.pip("install", "--no-index", f"{wheel}[llm]")
    assert_runs_llama_cpp(serve, venv.torchd, zoo.made("tiny_llama", "gguf"))
