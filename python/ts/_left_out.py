"""The parts of TorchServe's package that torchd does not have, and what to use instead."""

_INSTEAD = {
    "vLLM": "run vLLM's own server, `vllm serve MODEL`, or call vLLM from a handler of your own",
    "TensorRT-LLM": "run its own server, `trtllm-serve`, or call it from a handler of your own",
    "PiPPy": "use torch.distributed.pipelining, which replaced it, in a handler of your own",
}


def left_out(module: str, engine: str) -> ImportError:
    """For `module` to raise when it is imported."""
    return ImportError(
        f"torchd leaves out {module}, as it has no {engine} support; {_INSTEAD[engine]}"
    )
