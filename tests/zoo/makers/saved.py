"""Tensors as torch saves them, and a script that reads such files with weights_only."""

import json
from pathlib import Path

import torch

grid = torch.arange(24.0).reshape(2, 3, 4)
TYPES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 float64"
tensors = {name: grid[0].to(getattr(torch, name)) for name in TYPES.split()} | {
    "scalar": torch.tensor(2.5),
    "empty": torch.zeros(3, 0),
    "permuted": grid.permute(2, 0, 1),
    "offset": grid[1],
    "stepped": grid[1:, ::2, 1::2],
    "expanded": grid[1, 1].expand(3, 4),
    "far": torch.arange(70000.0)[66000::1000],
    "needs-grad": torch.ones(2, requires_grad=True),
    "parameter": torch.nn.Parameter(torch.ones(2)),
}
for name, tensor in tensors.items():
    torch.save(tensor, f"{name}.pt")
for protocol in (3, 4, 5):
    tensors[f"protocol-{protocol}"] = grid
    torch.save(grid, f"protocol-{protocol}.pt", pickle_protocol=protocol)
tensors["c++"] = grid.transpose(0, 1)[1:]
Path("c++.pt").write_bytes(torch._C._pickle_save(tensors["c++"]))  # which is torch::pickle_save
described = {name: [str(t.dtype), list(t.shape), t.tolist()] for name, t in tensors.items()}
Path("expected.json").write_text(json.dumps(described))

for name, thing in {
    "dict": {"x": grid},
    "tuple": (grid, grid),
    "module": torch.nn.Linear(1, 1),
    "sparse": grid.to_sparse(),
    "negated": grid._neg_view(),
    "complex": torch.ones(2, dtype=torch.complex64),
    "huge": torch.ones(1).expand(5000, 5000),
}.items():
    torch.save(thing, f"bad-{name}.pt")
torch.save(grid, "bad-legacy.pt", _use_new_zipfile_serialization=False)

Path("load.py").write_text("""
import json, pathlib, sys, torch

described = {}
for path in pathlib.Path(sys.argv[1]).glob("*.pt"):
    t = torch.load(path, weights_only=True)
    if path.stem not in ("uint16", "uint32", "uint64"):  # which torch::pickle_load cannot read
        assert torch.equal(torch._C._pickle_load_obj(path.read_bytes()), t)
    described[path.stem] = [str(t.dtype), list(t.shape), t.tolist()]
print(json.dumps(described))
""")
