"""The NVIDIA DALI pipeline that a model's YAML describes. Untested: DALI needs a GPU."""

from __future__ import annotations

import importlib
import os
from typing import Any

__all__ = ["get_dali_pipeline"]


def get_dali_pipeline(ctx: Any) -> Any:
    """The pipeline of `dali.pipeline_file`, or else ImageNet's. Its input is named `source`."""
    try:
        dali = importlib.import_module("nvidia.dali")
    except ImportError as error:
        raise ModuleNotFoundError(
            f"the DALI handlers need NVIDIA DALI, such as nvidia-dali-cuda120: {error}",
            name="nvidia.dali",
        ) from error

    config = (ctx.model_yaml_config or {}).get("dali")
    if not isinstance(config, dict):
        raise ValueError("the model's YAML needs `dali:`, with batch_size, num_threads, device_id")
    properties = ctx.system_properties
    options = {
        "batch_size": config.get("batch_size", properties.get("batch_size") or 1),
        "num_threads": config.get("num_threads", 1),
        "device_id": config.get("device_id", properties.get("gpu_id")),
        "seed": config.get("seed", -1),
        "prefetch_queue_depth": 1,  # there is no next batch to fetch
    }
    if config.get("pipeline_file"):
        path = os.path.join(properties["model_dir"], config["pipeline_file"])
        if not os.path.isfile(path):
            raise FileNotFoundError(f"dali.pipeline_file: there is no file {path}")
        pipeline = dali.Pipeline.deserialize(filename=path, **options)
    else:
        pipeline = dali.Pipeline(**options)
        with pipeline:
            pipeline.set_outputs(_imagenet(dali, on_gpu=options["device_id"] is not None))
    pipeline.build()
    return pipeline


def _imagenet(dali: Any, on_gpu: bool) -> Any:
    encoded = dali.fn.external_source(name="source", dtype=dali.types.UINT8)
    images = dali.fn.decoders.image(
        encoded, device="mixed" if on_gpu else "cpu", output_type=dali.types.RGB
    )
    return dali.fn.crop_mirror_normalize(
        dali.fn.resize(images, resize_shorter=256),
        crop=(224, 224),
        mean=[255 * mean for mean in (0.485, 0.456, 0.406)],
        std=[255 * deviation for deviation in (0.229, 0.224, 0.225)],
    )
