"""Compiles a llama2.c checkpoint with AOTInductor."""

import argparse
from pathlib import Path

import torch
from llama2c import Llama

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("checkpoint", type=Path)
parser.add_argument("output", help="a .pt2 package, or a .so as TorchServe's example has it")
options = parser.parse_args()

model = Llama.load(options.checkpoint).eval()
example = (torch.zeros(1, 8, dtype=torch.int64),)
shapes = ({1: torch.export.Dim("tokens", max=model.sizes.context)},)
with torch.no_grad():
    program = torch.export.export(model, example, dynamic_shapes=shapes)
    if options.output.endswith(".so"):
        settings = {"aot_inductor.output_path": str(Path(options.output).resolve())}
        torch._inductor.aot_compile(program.module(), example, options=settings)
    else:
        torch._inductor.aoti_compile_and_package(program, package_path=options.output)
