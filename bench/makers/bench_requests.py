"""Photographs for ResNet-18 and a sentence for MiniLM, with what plain torch makes of them."""

# The environment that checks types has none of these.
# mypy: disable-error-code="import-untyped, import-not-found"

import json
import shutil
from pathlib import Path

import numpy
import torch
import transformers
from huggingface_hub import hf_hub_download
from matplotlib.cbook import get_sample_data
from PIL import Image
from safetensors.torch import load_file
from torchvision.models import ResNet18_Weights, resnet18

torch.set_grad_enabled(False)
resnet = resnet18().eval()
resnet.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
for width, height in ((451, 300), (1920, 1280)):
    photo = Image.open(get_sample_data("grace_hopper.jpg")).resize((width, height))
    photo.save(f"{width}.jpg", quality=92)
    pixels = ResNet18_Weights.IMAGENET1K_V1.transforms()(Image.open(f"{width}.jpg"))
    best = resnet(pixels[None])[0].softmax(0).topk(5)
    top_5 = dict(zip(map(str, best.indices.tolist()), best.values.tolist(), strict=True))
    Path(f"{width}.json").write_text(json.dumps(top_5))

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCE = "How do I move a deployed model to another server without changing any of its clients?"
shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), "minilm.onnx")
tokenize = transformers.AutoTokenizer.from_pretrained(MINILM)
tokens = tokenize([SENTENCE], return_tensors="pt", return_token_type_ids=True)
Path("tokens.json").write_text(json.dumps({name: ids.tolist() for name, ids in tokens.items()}))
vectors = transformers.AutoModel.from_pretrained(MINILM).eval()(**tokens).last_hidden_state
numpy.save("vectors.npy", vectors.numpy())
numpy.save("seven.npy", [7])  # the first output of examples/digits
