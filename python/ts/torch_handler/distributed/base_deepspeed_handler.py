"""The base of handlers that run under DeepSpeed, one process for each GPU."""

from __future__ import annotations

import os
from typing import Any

from ts.torch_handler.base_handler import BaseHandler

__all__ = ["BaseDeepSpeedHandler"]


class BaseDeepSpeedHandler(BaseHandler):
    def initialize(self, ctx: Any) -> None:
        """Loads nothing: the subclass builds its model, and hands it to `get_ds_engine`."""
        self.device = int(os.environ.get("LOCAL_RANK", "0"))
