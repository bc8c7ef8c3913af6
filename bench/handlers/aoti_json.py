"""The least that a TorchServe handler can do to serve an AOTInductor package from JSON."""

from pathlib import Path
from typing import Any

import torch
from torch._inductor import aoti_load_package


class Handler:
    def initialize(self, context: Any) -> None:
        folder = Path(context.system_properties["model_dir"])
        self.model = aoti_load_package(str(folder / context.manifest["model"]["serializedFile"]))

    def handle(self, rows: list[dict[str, Any]], context: Any) -> list[object]:
        return [self.model(torch.tensor(row["body"])).tolist() for row in rows]
