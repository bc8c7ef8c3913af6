"""Handlers that use the less common parts of `ts`, served; and `ts.launcher`."""

import subprocess

import pytest
from harness import BUILD, free_ports, python_of, together, write_mar, write_model
from harness.commands import run_ours
from harness.server import torchd_env

TEXT = {"Content-Type": "text/plain"}
BATCH_OF_4 = "batchSize: 4\nmaxBatchDelay: 20000\n"

MICRO = """
    from ts.handler_utils.micro_batching import MicroBatching
    from ts.handler_utils.utils import send_intermediate_predict_response
    from ts.torch_handler.base_handler import BaseHandler

    class Handler(BaseHandler):
        def __init__(self):
            self.handle = MicroBatching(self, 2, {"inference": 2})

        def preprocess(self, rows):
            return [int(row["body"]) for row in rows]

        def inference(self, numbers):
            first = self.handle.get_micro_batch_idx() * self.handle.micro_batch_size
            ids = {i: self.context.request_ids[first + i] for i in range(len(numbers))}
            chunks = [f"{number} squared is " for number in numbers]
            send_intermediate_predict_response(chunks, ids, "", 200, self.context)
            return [number * number for number in numbers]

        def postprocess(self, numbers):
            return numbers
"""

LEGACY = """
    from ts.model_service.model_service import SingleNodeService

    class Service(SingleNodeService):
        def _preprocess(self, data):
            return [int(text) for text in data]

        def _inference(self, data):
            return [number + 1 for number in data]
"""

GENERATE = """
    import threading
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel
    from ts.handler_utils.hf_batch_streamer import TextIteratorStreamerBatch
    from ts.handler_utils.utils import send_intermediate_predict_response

    class Handler:
        def initialize(self, context):
            torch.manual_seed(0)
            config = GPT2Config(vocab_size=50, n_embd=8, n_layer=1, n_head=1, eos_token_id=None)
            self.model = GPT2LMHeadModel(config).eval()
            self.streamer = TextIteratorStreamerBatch(self, 4, skip_prompt=True, timeout=60)

        def decode(self, ids):
            return "".join(f"{int(number)} " for number in ids)

        def handle(self, data, context):
            options = {"inputs": torch.tensor([[int(row["body"])] for row in data])}
            options.update(max_new_tokens=5, do_sample=False, pad_token_id=0)
            streaming = {**options, "streamer": self.streamer}
            threading.Thread(target=self.model.generate, kwargs=streaming).start()
            for rows in self.streamer:
                texts = [row["text"] for row in rows]
                send_intermediate_predict_response(texts, context.request_ids, "", 200, context)
            return ["|" + self.decode(ids[1:]) for ids in self.model.generate(**options)]
"""

LAUNCH = """
import sys
from urllib.request import urlopen
from ts import launcher

port = int(sys.argv[1])
launcher.MANAGEMENT_URL = f"http://127.0.0.1:{port + 1}"
assert launcher.start("absent", "c.properties").get(timeout=20) is None
for _ in range(2):  # the second stops the first
    lines = launcher.start("store", "c.properties", True, None, True, "first=which.mar", True)
assert launcher.register_model("second", "which.mar").status_code == 200
assert launcher.register_model_with_params([("url", "absent.mar")]).json()["code"] == 404
for name in ("first", "second"):
    assert urlopen(f"http://127.0.0.1:{port}/predictions/{name}").read() == sys.prefix.encode()
launcher.stop()
assert any("second" in line for line in iter(lambda: lines.get(timeout=20), None))
"""


def ask_together(server, model, bodies):
    return together(
        lambda body: server.predict(model, str(body), headers=TEXT, timeout=200), bodies
    )


def test_micro_batches_stream_each_to_their_own_clients_and_fail_at_once(start, store):
    write_model(store / "micro", MICRO, config=BATCH_OF_4)
    server = start("--models", "micro")
    for reply in ask_together(server, "micro", ["w", "x", "y", "z"]):
        assert reply.status == 503
        assert "ValueError: invalid literal" in reply.json()["message"]
    replies = ask_together(server, "micro", range(4))
    assert [reply.text for reply in replies] == [f"{n} squared is {n * n}" for n in range(4)]
    assert server.describe("micro")["workers"][0]["restarts"] == 0


def test_a_legacy_service_answers_each_request_of_a_batch(start, store):
    write_model(store / "legacy", LEGACY, config=BATCH_OF_4)
    replies = ask_together(start("--models", "legacy"), "legacy", range(4))
    assert [reply.json() for reply in replies] == [1, 2, 3, 4]


def test_the_register_reply_says_what_is_left_out_or_missing(start, store):
    deepspeed = """
        from ts.handler_utils.distributed.deepspeed import get_ds_engine
        from ts.torch_handler.distributed.base_deepspeed_handler import BaseDeepSpeedHandler

        class Handler(BaseDeepSpeedHandler):
            def initialize(self, context):
                super().initialize(context)
                get_ds_engine(None, context)
    """
    pippy = "from ts.torch_handler.distributed.base_pippy_handler import BasePippyHandler"
    server = start()
    for source, handler, message in [
        (None, "vllm_handler", "torchd leaves out ts.torch_handler.vllm_handler"),
        (None, "trt_llm_handler", "no TensorRT-LLM support"),
        (None, "dali_image_classifier", "need NVIDIA DALI"),
        (pippy, "handler.py", "no PiPPy support"),
        (deepspeed, "handler.py", "get_ds_engine needs: pip install deepspeed"),
    ]:
        write_mar(store / "m.mar", source, handler=handler)
        reply = server.manage("POST", "/models?url=m.mar&initial_workers=1")
        assert reply.status == 500
        assert message in reply.json()["message"]


@pytest.mark.full
@pytest.mark.timeout(600)
def test_generate_streams_a_batch_again_and_again(start, store):
    write_model(store / "generate", GENERATE, config=BATCH_OF_4)
    server = start("--models", "generate", env={"TORCHD_PYTHON": python_of("models")})
    for prompts in ([1, 2, 3, 4], [5, 6, 7, 8]):
        texts = [reply.text.split("|") for reply in ask_together(server, "generate", prompts)]
        assert all(streamed == whole and len(whole.split()) == 5 for streamed, whole in texts)
        assert len({whole for _, whole in texts}) > 1


def test_the_launcher_starts_registers_and_stops(tmp_path, store):
    write_mar(store / "which.mar", "import sys\ndef handle(data, context): return [sys.prefix]")
    port = free_ports()
    addresses = enumerate(["inference", "management", "metrics"])
    lines = [f"{name}_address=http://127.0.0.1:{port + offset}" for offset, name in addresses]
    (tmp_path / "c.properties").write_text("\n".join([*lines, "default_workers_per_model=1"]))
    env = {"PYTHONPATH": BUILD / "lib/torchd/python", "TORCHD_PYTHON": None, "no_proxy": "*"}
    try:
        command = [python_of("ts-clients"), "-B", "-c", LAUNCH, str(port)]
        subprocess.run(command, cwd=tmp_path, env=torchd_env(tmp_path, env), check=True, timeout=50)
    finally:
        stopped = run_ours(tmp_path, "torchserve --stop")
    assert "not currently running" in stopped.stdout
