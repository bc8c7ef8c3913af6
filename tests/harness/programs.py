"""Programs from Debian that the tests start themselves."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from harness.files import environment


def debian_program(package, path):
    """The package is only unpacked: installing it would start a service."""
    if found := shutil.which(Path(path).name):
        return found
    kept = environment("bare").parents[1] / "programs" / f"{package}.deb"
    if not kept.exists():
        kept.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=kept.parent) as folder:
            subprocess.run(["apt-get", "download", package], cwd=folder, check=True)
            [archive] = Path(folder).glob("*.deb")
            subprocess.run(["dpkg-deb", "--extract", archive, f"{folder}/tree"], check=True)
            Path(folder, "tree").rename(kept)
    return kept / path
