"""Packs a finished build, and the libraries that it needs, as a wheel. `make wheel` runs this."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import licences

ROOT = Path(__file__).resolve().parents[1]
LIB = "data/lib/torchd"
# The shim gets these from the user's torch. The other runtimes are only ever opened by name.
NEVER_BUNDLED = ("libtorch_cpu.so", "libc10.so")


def run(module: str, *args: str | Path) -> None:
    # auditwheel looks for patchelf on PATH.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    done = subprocess.run(
        [sys.executable, "-m", module, *args],
        env={**os.environ, "PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{done.stdout}\nNo wheel was made, since `{module}` failed.")


def only(folder: Path, pattern: str) -> Path:
    (found,) = folder.glob(pattern)
    return found


def pack_build(build: Path, out: Path) -> Path:
    settings = ["-Ccmake.source-dir=cmake/prebuilt", f"-Ccmake.define.TORCHD_BUILD={build}"]
    settings += ["-Ccmake.args=-GUnix Makefiles"]  # or it would want Ninja, to build nothing
    run("build", "--wheel", "--no-isolation", "--outdir", out, *settings, ROOT)
    return only(out, "*.whl")


def bundle_libraries(wheel: Path, out: Path) -> Path:
    # auditwheel's own place for them is installed in site-packages, to which no fixed path leads
    # from the programs. It appends this to the package's name, and so puts them in lib/torchd.
    version = wheel.name.split("-")[1]
    options = [f"--lib-sdir=-{version}.data/{LIB}/libs", "--zip-compression-level=0"]
    options += [f"--exclude={name}" for name in NEVER_BUNDLED]
    run("auditwheel", "repair", *options, "--wheel-dir", out, wheel)
    return only(out, "*.whl")


def complete_metadata(info: Path, lib: Path) -> None:
    head, _, readme = (info / "METADATA").read_text(encoding="utf-8").partition("\n\n")
    head += "\n"
    torch = (lib / "runtimes/torchscript.version").read_text().strip()
    if torch:
        head = head.replace("Requires-Dist: torch;", f"Requires-Dist: torch=={torch};")
    for path in licences.gather(lib / "libs", info / "licenses/bundled"):
        head += f"License-File: {path.relative_to(info / 'licenses')}\n"
    (info / "METADATA").write_text(f"{head}\n{readme}", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("dist", type=Path, help="where the wheel goes, in place of any earlier one")
    args = parser.parse_args()
    if not shutil.which("dpkg-query"):
        sys.exit(
            "The licences of the bundled libraries come from dpkg: make the wheel on Debian or "
            "Ubuntu. Here, `pip install .` or `make install` uses the system's libraries instead."
        )
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        plain = pack_build(args.build.resolve(), work / "plain")
        run("wheel", "unpack", "--dest", work / "tree", bundle_libraries(plain, work / "bundled"))
        tree = only(work / "tree", "*")
        complete_metadata(only(tree, "*.dist-info"), only(tree, f"*.data/{LIB}"))
        run("wheel", "pack", "--dest-dir", work, tree)
        args.dist.mkdir(parents=True, exist_ok=True)
        for earlier in args.dist.glob("torchd-*.whl"):
            earlier.unlink()
        wheel = Path(shutil.move(only(work, "*.whl"), args.dist))
    print(f"Made {wheel}, {wheel.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
