"""ResNet-18 with a photograph, a tiny AOTInductor package, and plain torch's answers for them."""

# The environment that checks types has none of these.
# mypy: disable-error-code="import-untyped, import-not-found"

import json
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from matplotlib.cbook import get_sample_data
from PIL import Image
from safetensors.torch import load_file
from torchvision.models import ResNet18_Weights, resnet18

resnet = resnet18().eval()
resnet.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
torch.jit.script(resnet).save("resnet.pt")
Image.open(get_sample_data("grace_hopper.jpg")).resize((1920, 1280)).save("photo.jpg", quality=92)
pixels = ResNet18_Weights.IMAGENET1K_V1.transforms()(Image.open("photo.jpg"))
best = resnet(pixels[None])[0].softmax(0).topk(5)
top_5 = dict(zip(map(str, best.indices.tolist()), best.values.tolist(), strict=True))
Path("top_5.json").write_text(json.dumps(top_5))

torch.manual_seed(0)
tiny = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 10)).eval()
row = torch.randint(17, (1, 64)).float()
torch._inductor.aoti_compile_and_package(torch.export.export(tiny, (row,)), package_path="tiny.pt2")
Path("row.json").write_text(json.dumps(row.tolist()))
Path("scores.json").write_text(json.dumps(tiny(row).tolist()))
