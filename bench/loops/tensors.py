"""Calls a model's runtime in a loop, on one thread: MODEL INPUTS FIRST_OUTPUT.npy BATCH_SIZE

INPUTS is one row, in a .npy or a JSON file. Each line on standard input is a number of seconds, and
is answered with the rows per second.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy


def load(path: str, given: Any, rows: int) -> Callable[[], Any]:
    if path.endswith(".onnx"):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options)
        ports, types = session.get_inputs(), {"tensor(float)": "float32", "tensor(int64)": "int64"}
        named = given if isinstance(given, dict) else {ports[0].name: given}
        inputs = {p.name: numpy.array(named[p.name], types[p.type]).repeat(rows, 0) for p in ports}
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
    tensor = torch.from_numpy(given.repeat(rows, 0))
    return lambda: model(tensor)


def rows_per_s(run: Callable[[], Any], scores: Any, seconds: float) -> float:
    started, outputs = time.monotonic(), []
    while (took_s := time.monotonic() - started) < seconds:
        outputs.append(run())
    every = numpy.concatenate(outputs)
    if not numpy.allclose(every, scores, 0, 1e-3):
        sys.exit("the runtime's scores are wrong")
    return len(every) / took_s


if __name__ == "__main__":
    model, inputs, output, batch_size = sys.argv[1:]
    given = numpy.load(inputs) if inputs.endswith(".npy") else json.loads(Path(inputs).read_text())
    run, scores = load(model, given, int(batch_size)), numpy.load(output)
    for line in sys.stdin:
        print(rows_per_s(run, scores, float(line)), flush=True)
