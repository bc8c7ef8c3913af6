"""The less common parts of `ts` are there, or say why they are not."""

import importlib
import subprocess

import pytest
from harness import ROOT, python_of

# A module under `ts`, and its names.
NAMES = {
    "handler_utils.distributed.deepspeed": "get_ds_engine",
    "handler_utils.hf_batch_streamer": "TextIteratorStreamerBatch",
    "handler_utils.micro_batching": "MicroBatching",
    "handler_utils.preprocess.dali": "get_dali_pipeline",
    "handler_utils.timer": "timed",
    "handler_utils.utils": "import_class send_intermediate_predict_response",
    "launcher": "register_model register_model_with_params start stop",
    "model_loader": "ModelLoaderFactory TsModelLoader",
    "model_service.model_service": "ModelService SingleNodeService",
    "protocol.otf_message_handler": "create_load_model_response create_predict_response "
    "retrieve_msg send_intermediate_predict_response",
    "service": "PredictionException Service emit_metrics",
    "torch_handler.dali_handler": "DALIHandler",
    "torch_handler.dali_image_classifier": "DALIImageClassifier",
    "torch_handler.distributed.base_deepspeed_handler": "BaseDeepSpeedHandler",
    "torch_handler.unit_tests.test_utils.mock_context": "MockContext",
    "torch_handler.unit_tests.test_utils.model_dir": "copy_files download_model",
}

LEFT_OUT = {
    "handler_utils.distributed.pt_pippy": "no PiPPy support",
    "llm_launcher": "no vLLM support",
    "model_service_worker": "listen on no socket",
    "torch_handler.distributed.base_pippy_handler": "no PiPPy support",
    "torch_handler.trt_llm_handler": "no TensorRT-LLM support",
    "torch_handler.vllm_handler": "no vLLM support",
}


def run_bare(*args):
    command = [python_of("bare"), "-B", *args]
    return subprocess.run(command, cwd=ROOT / "python", capture_output=True, text=True, timeout=50)


def test_every_name_imports_with_no_package_installed():
    lines = [f"from ts.{m} import {', '.join(names.split())}" for m, names in NAMES.items()]
    done = run_bare("-c", "\n".join(lines))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("module", "reason"), LEFT_OUT.items())
def test_what_is_left_out_says_so(module, reason):
    with pytest.raises(ImportError, match=f"torchd leaves out ts.{module}.*{reason}"):
        importlib.import_module(f"ts.{module}")


def test_the_llm_launcher_says_so_as_a_command():
    done = run_bare("-m", "ts.llm_launcher", "--model_id", "any")
    assert done.returncode == 1
    assert "torchd leaves out ts.llm_launcher" in done.stderr
