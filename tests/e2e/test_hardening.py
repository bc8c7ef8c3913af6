"""What the compiler and the linker did for every program and library that is installed."""

import re
import subprocess

import pytest
from harness import BUILD


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """readelf's words on each ELF file, by its path."""
    prefix = tmp_path_factory.mktemp("prefix")
    subprocess.run(
        ["cmake", "--install", BUILD, "--prefix", prefix], check=True, capture_output=True
    )
    found = {}
    for path in prefix.rglob("*"):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                if file.read(4) != b"\x7fELF":
                    continue
            command = ["readelf", "-W", "-h", "-l", "-d", "--dyn-syms", path]
            words = subprocess.check_output(command, text=True, env={"PATH": "/usr/bin:/bin"})
            found[str(path.relative_to(prefix))] = words
            path.unlink()  # with debugging information they are large
    assert {"bin/torchd", "lib/torchd/torchd-worker", "lib/torchd/runtimes/onnx.so"} <= set(found)
    return found


@pytest.mark.parametrize(
    "pattern",
    [
        pytest.param(r"Type: +DYN ", id="position-independent"),
        pytest.param(r"GNU_RELRO ", id="relro"),
        pytest.param(r"\(FLAGS\) .*BIND_NOW", id="bound at once"),
        pytest.param(r"GNU_STACK .* RW  ", id="no executable stack"),
        pytest.param(r"UND __stack_chk_fail", id="stack protector"),
    ],
)
def test_every_file_is_hardened(installed, pattern):
    assert [path for path, words in installed.items() if not re.search(pattern, words)] == []


def test_no_file_has_writable_code_or_a_library_path(installed):
    flaw = re.compile(r"LOAD .* RWE |TEXTREL|\(RPATH\)|\(RUNPATH\).*[\[:][^$]")
    assert [path for path, words in installed.items() if flaw.search(words)] == []


def test_calls_of_the_c_library_are_checked(installed):
    """By fortification, or in the sanitized build by ASan, which cannot have both."""
    is_sanitized = "TORCHD_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()
    check = re.compile(r"UND __asan_" if is_sanitized else r"UND __(?!stack)\w+_chk\b")
    # The shim must match libtorch, which has no sanitizer, and it calls nothing to fortify.
    unchecked = {path for path, words in installed.items() if not check.search(words)}
    assert unchecked <= {"lib/torchd/runtimes/torchscript-shim.so"}
