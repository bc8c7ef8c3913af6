"""A llama in PyTorch, with the weights of a llama2.c checkpoint."""

# The environment that checks types has no torch, so its base class is unknown there.
# mypy: disable-error-code="misc"

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy
import torch
from torch.nn import functional


@dataclass(frozen=True)
class Sizes:
    """A checkpoint's header, in its order."""

    dim: int
    hidden_dim: int
    layers: int
    heads: int
    kv_heads: int
    vocabulary: int  # negative if the output has weights of its own
    context: int

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The FP32 tensors that follow it, in their order."""
        dim, hidden, n, head = self.dim, self.hidden_dim, self.layers, self.dim // self.heads
        return {
            "embedding": (abs(self.vocabulary), dim),
            "attention_norm": (n, dim),
            "query": (n, dim, dim),
            "key": (n, self.kv_heads * head, dim),
            "value": (n, self.kv_heads * head, dim),
            "mix": (n, dim, dim),
            "feed_norm": (n, dim),
            "gate": (n, hidden, dim),
            "down": (n, dim, hidden),
            "up": (n, hidden, dim),
            "final_norm": (dim,),
            "cos": (self.context, head // 2),
            "sin": (self.context, head // 2),
            **({"output": (-self.vocabulary, dim)} if self.vocabulary < 0 else {}),
        }


class Llama(torch.nn.Module):
    """From token ids [1, N] to the next token's logits. It keeps no cache."""

    def __init__(self, sizes: Sizes, weights: dict[str, Any]) -> None:
        super().__init__()
        self.sizes = sizes
        for name, tensor in weights.items():
            self.register_buffer(name, tensor)

    @classmethod
    def load(cls, path: Path) -> Llama:
        with path.open("rb") as file:
            sizes = Sizes(*numpy.fromfile(file, "<i4", 7).tolist())
            weights = {
                name: torch.from_numpy(numpy.fromfile(file, "<f4", math.prod(shape)).reshape(shape))
                for name, shape in sizes.shapes().items()
            }
        return cls(sizes, weights)

    def forward(self, tokens: Any) -> Any:
        x = self.embedding[tokens]
        for layer in range(self.sizes.layers):
            x = x + self._attend(_norm(x, self.attention_norm[layer]), layer)
            y = _norm(x, self.feed_norm[layer])
            gated = functional.silu(y @ self.gate[layer].T) * (y @ self.up[layer].T)
            x = x + gated @ self.down[layer].T
        output = self.output if self.sizes.vocabulary < 0 else self.embedding
        return _norm(x[:, -1:], self.final_norm) @ output.T

    def _attend(self, x: Any, layer: int) -> Any:
        head = self.sizes.dim // self.sizes.heads
        query, key, value = (
            (x @ weights[layer].T).unflatten(-1, (-1, head)).transpose(1, 2)
            for weights in (self.query, self.key, self.value)
        )
        mixed = functional.scaled_dot_product_attention(
            self._rotate(query), self._rotate(key), value, is_causal=True, enable_gqa=True
        )
        return mixed.transpose(1, 2).flatten(2) @ self.mix[layer].T

    def _rotate(self, x: Any) -> Any:
        """Turns each pair of neighbours by an angle that grows with the position."""
        places = torch.arange(x.shape[2])
        cos, sin, even, odd = self.cos[places], self.sin[places], x[..., 0::2], x[..., 1::2]
        return torch.stack([even * cos - odd * sin, even * sin + odd * cos], -1).flatten(-2)


def _norm(x: Any, weight: Any) -> Any:
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-5) * weight
