"""ResNet-50 as TorchScript, a photograph, and plain torch's answer for it."""

# The environment that checks types has none of these.
# mypy: disable-error-code="import-untyped, import-not-found"

import json
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from matplotlib.cbook import get_sample_data
from PIL import Image
from safetensors.torch import load_file
from torchvision.models import ResNet50_Weights, resnet50

resnet = resnet50().eval()
resnet.load_state_dict(load_file(hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors")))
torch.jit.script(resnet).save("resnet.pt")
Image.open(get_sample_data("grace_hopper.jpg")).save("photo.jpg", quality=92)
pixels = ResNet50_Weights.IMAGENET1K_V1.transforms()(Image.open("photo.jpg"))
best = resnet(pixels[None])[0].softmax(0).topk(5)
top_5 = dict(zip(map(str, best.indices.tolist()), best.values.tolist(), strict=True))
Path("top_5.json").write_text(json.dumps(top_5))
