"""Workflow archives for tests."""

import json
import textwrap
import zipfile


def write_war(path, spec, handler="", name=None, files=None):
    """`spec` is the YAML, `handler` the functions' source. A file that is None is left out."""
    manifest = {
        "createdOn": "01/01/2024 00:00:00",
        "archiverVersion": "0.2.15",
        "workflow": {
            "workflowName": name or path.stem,
            "specFile": "spec.yaml",
            "handler": "functions.py",
        },
    }
    content = {
        "WAR-INF/MANIFEST.json": json.dumps(manifest),
        "spec.yaml": spec if isinstance(spec, bytes) else textwrap.dedent(spec),
        "functions.py": textwrap.dedent(handler),
        **(files or {}),
    }
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, data in content.items():
            if data is not None:
                archive.writestr(member, data)
    return path
