"""The keys that a server asks its clients for."""

import json
from pathlib import Path


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def keys_in(path):
    return {name: entry["key"] for name, entry in json.loads(Path(path).read_text()).items()}


def read_keys(server):
    return keys_in(server.folder / "key_file.json")
