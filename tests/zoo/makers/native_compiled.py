"""Compiles the exported programs in the folder that PROGRAMS names."""

import os
from pathlib import Path

import torch

for path in Path(os.environ["PROGRAMS"]).glob("*.pt2"):
    torch._inductor.aoti_compile_and_package(torch.export.load(path), package_path=path.name)
