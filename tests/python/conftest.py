import contextlib

import pytest
from wire_driver import Worker


@pytest.fixture
def worker(tmp_path):
    """Starts a worker on a handler's source, with no server."""
    with contextlib.ExitStack() as stack:

        def start(source="", **options):
            started = Worker(tmp_path, source, **options)
            stack.callback(lambda: print(started.log))
            stack.callback(started.close)
            return started

        yield start
