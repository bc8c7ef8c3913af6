"""Models for the tests of BaseHandler and the built-in handlers.

Each script in `makers` runs in an environment that has torch, and fills its working folder. What
it made is kept beside the environments, since a compilation takes most of a minute.
"""

import json
from pathlib import Path

from harness import together, write_mar

from bench.fixtures import made_by

MAKERS = Path(__file__).with_name("makers")
# A batch that never fills shows as a time-out, not as a test that passes without batching.
BATCH = 4
BATCHED = f"batchSize: {BATCH}\nmaxBatchDelay: 100000\n"


def made(maker, env="models"):
    """The folder of what makers/MAKER.py writes."""
    return made_by(MAKERS / f"{maker}.py", env)


def expected(folder):
    """The answers that the maker got from plain torch, with none of our code."""
    return json.loads((folder / "expected.json").read_text())


def pack(store, name, folder, extras=(), source=None, files=None, **options):
    """NAME.mar, with the files of `folder` that the manifest's fields and `extras` name."""
    names = [*extras, *filter(None, map(options.get, ("modelFile", "serializedFile")))]
    files = files or {}
    taken = {each: (folder / each).read_bytes() for each in names if each not in files}
    return write_mar(store / f"{name}.mar", source, files={**taken, **files}, **options)


def register(server, name):
    path = f"/models?url={name}.mar&initial_workers=1&synchronous=true"
    return server.manage("POST", path, timeout=200)


def load(server, name):
    reply = register(server, name)
    assert reply.status == 200, reply.text


def batch(server, model, *bodies):
    """The replies of a model that is BATCHED. Bytes go as they are, and anything else as JSON."""

    def ask(body):
        return server.predict(model, **{"body" if isinstance(body, bytes) else "json": body})

    assert len(bodies) <= BATCH
    return together(ask, [*bodies, *[bodies[0]] * (BATCH - len(bodies))])[: len(bodies)]


def assert_close(found, wanted, tolerance=1e-5):
    """The same JSON, with keys in the same order and numbers that differ by little."""
    if isinstance(wanted, dict):
        assert isinstance(found, dict) and list(found) == list(wanted)
        found, wanted = list(found.values()), list(wanted.values())
    if isinstance(wanted, list):
        for pair in zip(found, wanted, strict=True):
            assert_close(*pair, tolerance)
    elif isinstance(wanted, float):
        assert isinstance(found, float) and abs(found - wanted) <= tolerance * max(1, abs(wanted))
    else:
        assert found == wanted


def assert_refused(reply, text):
    assert reply.status == 400, reply.text[:1000]
    assert text in reply.json()["message"]


def form(**fields):
    """The options of a request with a multipart form."""
    parts = [
        b'--x-x\r\nContent-Disposition: form-data; name="%b"\r\n\r\n%b\r\n' % (name.encode(), value)
        for name, value in fields.items()
    ]
    headers = {"Content-Type": "multipart/form-data; boundary=x-x"}
    return {"body": b"".join([*parts, b"--x-x--\r\n"]), "headers": headers}
