"""Small TorchScript files, for the native runtime."""

import json
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional  # noqa: UP035

import torch
from torch import Tensor, nn

torch.manual_seed(0)


def save(cls):
    torch.jit.script(cls()).save(f"{cls.__name__.lower()}.pt")


@save
class Identity(nn.Module):
    def forward(self, x):
        return x


@save
class Pair(nn.Module):
    def forward(self, a, b, scale: int, bias: Optional[Tensor] = None):  # noqa: UP045
        return (a + b) * scale if bias is None else a + bias, (a - b).t()


class Extremes(NamedTuple):
    low: Tensor
    high: float


@save
class Named(nn.Module):
    def forward(self, x):
        return Extremes(x.min(), float(x.max()))


@save
class Keyed(nn.Module):
    def forward(self, x):
        found: Dict[str, List[Tensor]] = {"first": [x, x + 1]}  # noqa: UP006
        more = [x * 2]
        more.append(x * 3)
        found["second"] = more
        return found


@save
class Rows(nn.Module):
    def forward(self, x):
        return x.unbind(0)


@save
class Maybe(nn.Module):
    def forward(self, x) -> Optional[Tensor]:  # noqa: UP045
        return x if bool(x.sum() > 0) else None


@save
class Centred(nn.Module):
    def forward(self, x):
        return x - x.mean(0)


@save
class InPlace(nn.Module):
    def forward(self, x):
        return x.add_(1)


@save
class Text(nn.Module):
    def forward(self, words: List[str]):  # noqa: UP006
        return torch.tensor(len(words))


@save
class Lookup(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding.from_pretrained(torch.tensor([[10.0], [11.0]]))
        self.linear = nn.Linear(1, 1, bias=False)
        nn.init.ones_(self.linear.weight)

    def forward(self, ids, x):
        return self.inlined(ids, x)

    def inlined(self, ids, x):
        return self.table(ids) + self.linear(x)


class Traced(nn.Module):
    def forward(self, x):
        return {"double": x * 2, "sum": x.sum(1)}


torch.jit.trace(Traced(), torch.ones(1, 2), strict=False).save("traced.pt")

# Saved in training mode, as many are.
net = nn.Sequential(nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.ReLU(), nn.Dropout())
torch.jit.script(net).save("conv.pt")
torch.save(net.state_dict(), "state.pt")
torch.save(net.state_dict(), "legacy.pt", _use_new_zipfile_serialization=False)
plain = nn.Sequential(nn.Conv2d(1, 2, 2), nn.MaxPool2d(1), nn.ReLU())
torch.jit.script(plain).save("pooled.pt")
image = torch.arange(9.0).reshape(1, 1, 3, 3)
answers = {"conv": net.eval()(image).tolist(), "pooled": plain(image[0]).tolist()}


class Flat(nn.Sequential):
    def forward(self, x):
        return self[0](x).view(x.shape[0], -1)


class Written(nn.Sequential):
    def forward(self, x):
        found = self[0](x)
        found.flatten(1)[:, 0] = 0
        return found


class Copied(nn.Sequential):
    def forward(self, x):
        found = self[0](x)
        return found.permute(0, 2, 3, 1).contiguous().sigmoid_().sum() + found


class Grouped(nn.Sequential):
    def forward(self, x):
        return nn.functional.group_norm(self[0](x) + 300, 1)


class Residual(nn.Sequential):
    def forward(self, x):
        found = self[0](x)
        found += 1
        return nn.functional.adaptive_avg_pool2d(found.relu_(), 1).flatten(1)


colours = torch.arange(27.0).reshape(1, 3, 3, 3)
kinds = {kind.__name__.lower(): kind for kind in (Flat, Written, Copied, Grouped, Residual)}
for name, kind in {"colours": nn.Sequential, **kinds}.items():
    net = kind(nn.Conv2d(3, 2, 2))
    torch.jit.script(net).save(f"{name}.pt")
    answers[name] = net(colours).tolist()
Path("expected.json").write_text(json.dumps(answers))
