"""Calls a model's runtime in a loop, on one thread: MODEL INPUT.npy SCORES.npy

Each line on standard input is a number of seconds, and is answered with the runs per second.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy


def load(path: str, image: Any) -> Callable[[], Any]:
    if path.endswith(".onnx"):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options)
        inputs = {session.get_inputs()[0].name: image}
        return lambda: session.run(None, inputs)[0]

    import torch

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    if path.endswith(".pt2"):
        model = torch._inductor.aoti_load_package(path)
    elif torch.backends.cpu.get_cpu_capability() == "AVX512":
        model = torch.jit.freeze(torch.jit.load(path).eval().to(memory_format=torch.channels_last))
    else:
        model = torch.jit.optimize_for_inference(torch.jit.load(path).eval())
    tensor = torch.from_numpy(image)
    return lambda: model(tensor)


def runs_per_s(run: Callable[[], Any], scores: Any, seconds: float) -> float:
    started, outputs = time.monotonic(), []
    while (took_s := time.monotonic() - started) < seconds:
        outputs.append(run())
    if not all(numpy.allclose(output, scores, 0, 1e-3) for output in outputs):
        sys.exit("the runtime's scores are wrong")
    return len(outputs) / took_s


if __name__ == "__main__":
    run, scores = load(sys.argv[1], numpy.load(sys.argv[2])), numpy.load(sys.argv[3])
    for line in sys.stdin:
        print(runs_per_s(run, scores, float(line)), flush=True)
