"""Model folders, archives and Python environments for tests."""

import functools
import json
import subprocess
import textwrap
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


@functools.cache
def environment(name):
    """The folder of the environment that requirements/NAME.txt describes."""
    return Path(subprocess.check_output([ROOT / "scripts/env.sh", name], text=True).strip())


def python_of(name):
    return environment(name) / "bin/python"


def saying(word):
    """The source of a handler that answers `word`."""
    return f"def handle(data, context): return data and [{word!r}] * len(data)\n"


def model_files(name, source, version="1.0", config=None, files=None, **fields):
    model = {"modelName": name, "modelVersion": version}
    content = dict(files or {})
    if source is not None:
        model["handler"] = "handler.py"
        content["handler.py"] = textwrap.dedent(source)
    if config is not None:
        model["configFile"] = "model-config.yaml"
        content["model-config.yaml"] = config
    manifest = {"runtime": "python", "model": {**model, **fields}}
    content.setdefault("MAR-INF/MANIFEST.json", json.dumps(manifest))
    return {k: v.encode() if isinstance(v, str) else v for k, v in content.items()}


def write_model(folder, source, name=None, **options):
    """A model folder: `source` is handler.py, `config` the YAML, `files` any others by name.

    Other options are fields of the manifest's model, such as `serializedFile`.
    """
    for path, data in model_files(name or folder.name, source, **options).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    return folder


def write_mar(path, source, name=None, **options):
    """The same as an archive."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, data in model_files(name or path.stem, source, **options).items():
            archive.writestr(member, data)
    return path


def write_zip(path, members):
    """Its members are stored, not compressed."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def build_library(path, source, *flags):
    """A shared library such as a plug-in. `source` is a Path, or C as text."""
    given, text = ([source], None) if isinstance(source, Path) else (["-xc", "-"], source)
    command = ["cc", "-shared", "-fPIC", f"-I{ROOT}/include", *flags, *given, "-o", path]
    subprocess.run(command, input=text, text=True, check=True)
    return path
