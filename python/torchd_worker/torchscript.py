"""Gives `torch.jit.load` back to torch 2.16, which has dropped the name but kept the code.

A handler may use the name in the statement after `import torch`, at any time, and most of the
worker's start would go on importing torch ahead of it. So an import hook waits for `torch.jit`.
"""

from __future__ import annotations

import functools
import logging
import sys

from ts.utils.modules import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

logger = logging.getLogger(__name__)


def keep_loadable() -> None:
    after_import("torch.jit", _restore)


def _restore(jit: ModuleType) -> None:
    if "load" in vars(jit):
        return
    kept = getattr(sys.modules.get("torch.jit._serialization"), "load", None)
    if kept is None:
        vars(jit)["load"] = _refuse
        return

    @functools.wraps(kept)
    def load(*args: Any, **kwargs: Any) -> Any:
        _warn_once()
        return kept(*args, **kwargs)

    vars(jit)["load"] = load


@functools.lru_cache(maxsize=None)
def _warn_once() -> None:
    logger.warning(
        "This torch has dropped torch.jit.load. torchd has restored it, which works only while "
        "torch keeps the code behind it; 'torchd export' is the way forward for this model"
    )


def _refuse(*args: object, **kwargs: object) -> None:
    raise RuntimeError(
        "this torch can no longer read TorchScript: run the workers on torch 2.16 or older, "
        "or convert the model there with 'torchd export'"
    )
