"""What SECURITY.md says of TorchServe's advisories, where no other file shows it."""

import psutil
import pytest
from harness import write_mar
from harness.isolation import isolated

CONFIG = """
    def handle(data, context):
        return data and [context.model_yaml_config["handler"]]
"""


@pytest.mark.full  # it needs user namespaces, to have the default ports to itself
@pytest.mark.parametrize(
    ("args", "ports"),
    [
        ("--start --foreground --model-store store", {8080, 8081, 8082, 7070, 7071}),
        ("serve store/puppet --grpc-port 7070", {8080, 8081, 8082, 7070, 7071}),
        ("serve store/puppet", {8080, 8081, 8082}),
    ],
)
@isolated()
def test_every_default_listener_is_on_loopback(launch, puppet, args, ports):
    server = launch(args.split(), 8080)
    server.wait_log("Model server started.")
    sockets = psutil.Process(server.process.pid).net_connections()
    assert {tuple(s.laddr) for s in sockets if s.status == "LISTEN"} == {
        ("127.0.0.1", port) for port in ports
    }


def test_yaml_tag_makes_no_object(start, store, tmp_path):
    mark = tmp_path / "ran"
    yaml = (
        "handler:\n"
        f"  python: !!python/object/apply:os.mkdir ['{mark}']\n"
        "  java: !!java.net.URL ['text']\n"
    )
    write_mar(store / "m.mar", CONFIG, config=yaml)
    server = start("--models", "m.mar")
    assert server.predict("m", "x").json() == {"python": [str(mark)], "java": ["text"]}
    assert not mark.exists()
