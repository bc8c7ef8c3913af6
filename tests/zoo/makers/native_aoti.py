"""Small AOTInductor packages, for the native runtime."""

import json
import zipfile
from pathlib import Path

import torch
from torch.export import Dim, export

TYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64".split()  # noqa: SIM905
torch.manual_seed(0)
rows = Dim("rows", max=64)


def package(name, model, args, kwargs=None, shapes=None):
    program = export(model.eval(), args, kwargs, dynamic_shapes=shapes)
    torch._inductor.aoti_compile_and_package(program, package_path=f"{name}.pt2")
    return program


class Tokens(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(10, 3)

    def forward(self, ids, mask):
        return (self.table(ids) * mask[..., None]).sum(1), mask.sum(1)


tokens = Tokens()
ids, mask = torch.tensor([[1, 2, 3], [4, 5, 6]]), torch.tensor([[1.0, 1, 1], [1, 1, 0]])
both = {0: rows, 1: Dim("tokens", max=8)}
program = package("tokens", tokens, (ids,), {"mask": mask}, {"ids": both, "mask": both})
torch.export.save(program, "exported.pt2")
with zipfile.ZipFile("tokens.pt2") as archive:
    library = next(name for name in archive.namelist() if name.endswith(".so"))
    Path("tokens.so").write_bytes(archive.read(library))
Path("expected.json").write_text(json.dumps(tokens(ids, mask)[0].tolist()))


class Types(torch.nn.Module):
    def forward(self, values, image):
        sums = {name: ~x if name == "bool" else x + x for name, x in values.items()}
        return {**sums, "image": image + 1}


values = {name: torch.ones(2, 2, dtype=getattr(torch, name)) for name in TYPES}
image = torch.zeros(2, 3, 2, 2).to(memory_format=torch.channels_last)
shapes = {"values": {name: {0: rows} for name in TYPES}, "image": {0: rows}}
package("types", Types(), (values, image), shapes=shapes)


class Pairs(torch.nn.Module):
    def forward(self, x, pairs):
        return x + pairs.reshape(-1, 2).sum(1)


package("derived", Pairs(), (torch.ones(3), torch.ones(6)), shapes=({0: rows}, {0: 2 * rows}))


@torch.library.custom_op("zoo::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2


twice.register_fake(torch.empty_like)


class Custom(torch.nn.Module):
    def forward(self, x):
        return twice(x)


package("custom", Custom(), (torch.ones(2),))
