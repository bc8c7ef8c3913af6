"""Decoding, resizing, cropping and normalising alone: images for each second of one core."""

import json
import subprocess
from pathlib import Path

from bench.environments import program

PILLOW = "Pillow and torchvision"
_RUNS = 60
_SCRIPT = f"""
import io, json, sys, time
from PIL import Image
from torchvision.models import ResNet18_Weights
jpeg, prepare = open(sys.argv[1], "rb").read(), ResNet18_Weights.IMAGENET1K_V1.transforms()
prepare(Image.open(io.BytesIO(jpeg)))
started = time.process_time()
for _ in range({_RUNS}):
    prepare(Image.open(io.BytesIO(jpeg)))
print(json.dumps({{"mean_cpu_ms": (time.process_time() - started) * 1000 / {_RUNS}}}))
"""


def images_per_s(photo: Path, build: Path | None) -> float:
    """With the code of that build; without one, with Pillow and torchvision."""
    command: list[str | Path] = [program("models", "python"), "-c", _SCRIPT, photo]
    if build:
        command = [build / "tools/time-image", photo, str(_RUNS)]
    output = subprocess.check_output(command, env={"OMP_NUM_THREADS": "1"}, timeout=120)
    return 1000 / float(json.loads(output)["mean_cpu_ms"])
