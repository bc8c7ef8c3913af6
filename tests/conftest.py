import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import Server, free_ports
from harness.origin import Origin
from harness.puppet import Puppet
from harness.sanitizers import pytest_configure, pytest_runtest_teardown  # noqa: F401 (hooks)


@pytest.fixture
def launch(tmp_path):
    """Starts a Server that is stopped, and its log shown if the test failed, afterwards."""
    with contextlib.ExitStack() as stack:

        def start_server(args, port, **options):
            server = Server(tmp_path, args, port, **options)
            stack.callback(lambda: print(server.log[-20000:]))
            stack.callback(server.stop)
            return server

        yield start_server


@pytest.fixture
def serve(launch):
    """`torchd serve ARGS`, ready unless `ready` is false."""

    def run(*args, ready=True, port=None, **options):
        port = port or free_ports()
        server = launch(["serve", "--port", port, *args], port, **options)
        if ready:
            server.wait_ready()
        else:
            server.wait_log("Model server started.")
        return server

    return run


@pytest.fixture
def serve_grpc(serve):
    """The same with gRPC, on the two ports after HTTP's."""

    def run(*args, **options):
        port = free_ports()
        return serve("--grpc-port", port + 3, *args, port=port, **options)

    return run


@pytest.fixture
def store(tmp_path):
    (tmp_path / "store").mkdir()
    return tmp_path / "store"


@pytest.fixture
def start(launch, store, tmp_path):
    """TorchServe's start on `store`, in the foreground. `config` adds lines to its properties."""

    def run(*args, config="", flags=("--disable-token-auth", "--enable-model-api"), **options):
        port = free_ports()
        properties = tmp_path / f"{port}.properties"
        defaults = (
            f"inference_address=http://127.0.0.1:{port}\n"
            f"management_address=http://127.0.0.1:{port + 1}\n"
            f"metrics_address=http://127.0.0.1:{port + 2}\n"
            f"grpc_inference_port={port + 3}\ngrpc_management_port={port + 4}\n"
            "allowed_urls=file://.*|https?://127.0.0.1:.*\n"
            "default_workers_per_model=1\n"
        )
        given = {line.partition("=")[0] for line in config.splitlines()}
        kept = [line for line in defaults.splitlines() if line.partition("=")[0] not in given]
        properties.write_text("\n".join([*kept, config, ""]))
        common = ["--start", "--foreground", "--ncs", "--model-store", store]
        server = launch([*common, "--ts-config", properties, *flags, *args], port, **options)
        server.wait_log("Model server started.")
        return server

    return run


@pytest.fixture
def puppet(store):
    return Puppet(store)


@pytest.fixture
def origin():
    with Origin() as server:
        yield server


@pytest.fixture
def later():
    """Runs a call on another thread, and returns its future."""
    pool = ThreadPoolExecutor(32)
    yield pool.submit
    pool.shutdown(wait=False)


@pytest.fixture
def ports():
    """The flags for free ports."""
    return ["--port", free_ports()]
