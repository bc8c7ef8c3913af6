"""Files that take long to make, kept beside the environments."""

import fcntl
import functools
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from bench.environments import program

# Run by its path, a script would import its neighbours in place of the modules that it writes.
_RUN = "import runpy, sys; runpy.run_path(sys.argv.pop(), run_name='__main__')"


@functools.cache
def made_by(script: Path, environment: str) -> Path:
    """The folder that `script` fills, as its working folder, when run in that environment."""
    python = program(environment, "python")
    versions = "import importlib.metadata as m; print(m.version('torch'), m.version('pillow'))"
    inputs = script.read_bytes() + subprocess.check_output([python, "-c", versions])
    digest = hashlib.sha256(inputs).hexdigest()[:16]
    folder = python.parents[3] / "fixtures" / f"{script.stem}-{environment}-{digest}"
    folder.parent.mkdir(exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            draft = Path(f"{folder}.draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            paths = {**os.environ, "PYTHONPATH": str(draft)}
            subprocess.run([python, "-B", "-c", _RUN, script], cwd=draft, env=paths, check=True)
            draft.rename(folder)
    return folder
