"""ResNet-18's trained weights, and a script that classifies files with them as TorchServe does."""

from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
torch.save(weights, "weights.pth")
np.savez("weights", **{name: tensor.numpy() for name, tensor in weights.items()})
Path("classify.py").write_text("""
import json, sys, torch
from PIL import Image
from torchvision import models, transforms as T

resnet = models.resnet18().eval()
resnet.load_state_dict(torch.load("weights.pth"))
normalize = T.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
steps = T.Compose([T.Resize(256), T.CenterCrop(224), T.ToTensor(), normalize])
answers = {}
for number, path in enumerate(sys.argv[2:]):
    photo = Image.open(path)
    variants = {"jpg": photo.resize((1920, 1280)), "webp": photo, "png": photo.rotate(90, expand=1)}
    paths = [path]
    for suffix, image in variants.items():
        paths.append(f"{sys.argv[1]}/{number}.{suffix}")
        image.save(paths[-1])
    for each in paths:
        best, classes = resnet(steps(Image.open(each))[None]).softmax(1)[0].topk(5)
        answers[each] = dict(zip(classes.tolist(), best.tolist()))
print(json.dumps(answers))
""")
