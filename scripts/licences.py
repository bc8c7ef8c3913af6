"""Gathers the licences of the libraries in a wheel, from their Debian packages."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

# Header-only libraries leave no file in the wheel, but their code is in the programs.
COMPILED_IN = ("libdragonbox-dev",)
PREFACE = """\
torchd is under the Apache License 2.0. The libraries in lib/torchd/libs are separate works, under
their own licences. Each folder here holds a library's copyright notices and terms, and `common` the
full texts that those refer to as /usr/share/common-licenses.

The libraries are the binaries of {system}, changed only in their names
and search paths. On that system, `apt-get source SOURCE=VERSION` fetches the source of each.

Some are under the GNU LGPL. They are linked dynamically, and you may replace any of them with your
own build, under the same file name. Whoever passes this wheel on must pass on these files, and make
the source of those libraries available with it.

"""


def query(package: str, fields: str) -> str:
    command = ["dpkg-query", "--show", f"--showformat={fields}\n", package]
    return subprocess.check_output(command, text=True).splitlines()[0]


def packages_of(libraries: list[str]) -> dict[str, str]:
    # auditwheel has put a hash in each name.
    names = {re.sub(r"-[0-9a-f]{8}\.", ".", each, count=1): each for each in libraries}
    # By name alone, since dpkg knows some under /lib that the linker finds under /usr/lib.
    search = ["dpkg-query", "--search", *(f"*/lib/*-linux-*/{name}" for name in names)]
    listing = subprocess.run(search, stdout=subprocess.PIPE, text=True).stdout
    owners = {name: package for package, name in re.findall(r"^([^: ]+):.*/(.+)$", listing, re.M)}
    if unknown := [name for name in names if name not in owners]:
        sys.exit(
            f"No package holds {', '.join(unknown)}, so the licence is unknown. "
            "Build against the distribution's own libraries."
        )
    return {library: owners[name] for name, library in names.items()}


def copy_terms(package: str, out: Path) -> None:
    terms = Path("/usr/share/doc", package, "copyright")
    if not terms.is_file():
        sys.exit(f"{terms} is missing, and the wheel must hold it. Install {package} again.")
    (out / package).mkdir(parents=True, exist_ok=True)
    shutil.copyfile(terms, out / package / "copyright")
    (out / "common").mkdir(exist_ok=True)
    for name in re.findall(r"common-licenses/([\w.+-]*\w)", terms.read_text(errors="replace")):
        text = Path("/usr/share/common-licenses", name)
        if text.is_file():
            shutil.copyfile(text, out / "common" / name)


def gather(libs: Path, out: Path) -> list[Path]:
    """Fills `out` for the libraries in the folder `libs`, and returns the files written."""
    owners = packages_of(sorted(path.name for path in libs.iterdir()))
    rows = [("FILE", "FOLDER", "SOURCE=VERSION")]
    for file, package in [*owners.items(), *(("(compiled-in)", name) for name in COMPILED_IN)]:
        copy_terms(package, out)
        rows.append((file, package, query(package, "${source:Package}=${source:Version}")))
    system = re.findall(r'^PRETTY_NAME="(.*)"', Path("/etc/os-release").read_text(), re.M)[0]
    table = "".join(f"{file:<43} {folder:<21} {source}\n" for file, folder, source in rows)
    (out / "README").write_text(PREFACE.format(system=system) + table)
    return sorted(path for path in out.rglob("*") if path.is_file())
