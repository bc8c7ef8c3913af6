"""One small model as AOTInductor's .so and .pt2, and as torch.export's .pt2."""

import json
import shutil
from pathlib import Path

import torch

torch.manual_seed(0)
torch.set_grad_enabled(False)
net = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.Tanh()).eval()
example = (torch.tensor([[1.0, 2.0, 3.0], [0.5, 0.0, -1.0]]),)
shapes = ({0: torch.export.Dim("batch", max=64)},)

program = torch.export.export(net, example, dynamic_shapes=shapes)
torch.export.save(program, "program.pt2")
torch._inductor.aoti_compile_and_package(program, package_path="package.pt2")
shutil.copy(torch._inductor.aot_compile(program.module(), example), "library.so")
answers = {"inputs": example[0].tolist(), "outputs": net(*example).tolist()}
Path("expected.json").write_text(json.dumps(answers))
