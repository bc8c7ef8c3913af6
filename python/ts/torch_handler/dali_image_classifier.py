"""`image_classifier` with NVIDIA DALI's preprocessing. Untested: DALI needs a GPU."""

from __future__ import annotations

from typing import Any

from ts.handler_utils.timer import timed
from ts.torch_handler.dali_handler import DALIHandler
from ts.utils.util import map_class_to_label

__all__ = ["DALIImageClassifier"]


class DALIImageClassifier(DALIHandler):
    topk = 5

    def set_max_result_classes(self, topk: int) -> None:
        self.topk = topk

    def get_max_result_classes(self) -> int:
        return self.topk

    @timed
    def postprocess(self, data: Any) -> Any:
        probabilities, classes = data.softmax(dim=1).topk(min(self.topk, data.shape[1]), dim=1)
        return map_class_to_label(probabilities.tolist(), self.mapping, classes.tolist())
