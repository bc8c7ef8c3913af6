"""What `ts` offers to a handler's own unit tests."""

import functools
import http.server
import subprocess
import textwrap
import threading

import pytest
from harness import ROOT, python_of, write_model

from ts.handler_utils.utils import import_class, send_intermediate_predict_response
from ts.torch_handler.unit_tests.test_utils.model_dir import copy_files, download_model

SHOUT = """
    from ts.torch_handler.base_handler import BaseHandler

    class Shout(BaseHandler):
        def preprocess(self, data):
            return [row["body"] if isinstance(row, dict) else row for row in data]

        def inference(self, data):
            return [text.upper() + self.model_yaml_config["suffix"] for text in data]

        def postprocess(self, data):
            return data
"""


@pytest.fixture
def run_in_model(tmp_path):
    """In a process of its own, since loading a model changes the import path."""

    def run(script):
        folder = write_model(tmp_path / "shout", SHOUT, config="suffix: '!'")
        command = [python_of("ts-clients"), "-B", "-c", textwrap.dedent(script)]
        env = {"PYTHONPATH": ROOT / "python"}
        return subprocess.check_output(command, cwd=folder, env=env, timeout=50, text=True).strip()

    return run


def test_mock_context_is_enough_for_base_handler(run_in_model):
    script = """
        from handler import Shout
        from ts.torch_handler.unit_tests.test_utils.mock_context import MockContext

        context = MockContext(None, ".", None, model_yaml_config_file="model-config.yaml")
        handler = Shout()
        handler.initialize(context)
        print(handler.handle([{"body": "hi"}], context), [m.name for m in context.metrics.store])
    """
    assert run_in_model(script) == "['HI!'] ['HandlerTime']"


def test_the_loader_runs_a_folders_handler_in_an_envelope(run_in_model):
    script = """
        from ts.model_loader import ModelLoaderFactory

        service = ModelLoaderFactory.get_model_loader().load("m", ".", envelope="json")
        body = {"name": "body", "contentType": "application/json", "value": {"instances": ["a"]}}
        print(service.predict([{"requestId": b"id", "headers": [], "parameters": [body]}]))
    """
    reply = run_in_model(script)
    assert "Prediction success" in reply
    assert '{"predictions": ["A!"]}' in reply


def test_a_model_is_downloaded_once_and_never_kept_in_part(tmp_path, monkeypatch):
    bodies = [b"wei", b"weights"]

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 7\r\n\r\n" + bodies.pop(0))

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        download = functools.partial(download_model, f"http://127.0.0.1:{server.server_port}/m")
        with pytest.raises(OSError, match="3 of 7 bytes"):
            download(tmp_path)
        download(tmp_path)
        server.shutdown()
    (tmp_path / "model.pt").unlink()
    download(tmp_path)
    copy_files(tmp_path, tmp_path, {"model.pt": "copy.pt"})
    assert (tmp_path / "copy.pt").read_bytes() == b"weights"


def test_classes_are_found_by_name():
    assert import_class("server.HTTPServer", "http") is http.server.HTTPServer
    with pytest.raises(ImportError, match="module http has no class Absent"):
        import_class("http.Absent")
    with pytest.raises(ImportError, match="with its module"):
        import_class("Alone")


def test_only_the_first_rank_streams(monkeypatch):
    class Context(list):
        def _send_intermediate(self, outputs, message, code):
            self.append(outputs)

    context = Context()
    for rank in ("0", "1"):
        monkeypatch.setenv("LOCAL_RANK", rank)
        send_intermediate_predict_response([rank], {0: "id"}, "", 200, context)
    assert context == [{"id": "0"}]
