"""ResNet-18 with its trained weights, a seeded torchvision detector, and two transformers."""

import json
from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torchvision.models import resnet18
from torchvision.models.detection import ssdlite320_mobilenet_v3_large

resnet = resnet18().eval()
resnet.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
torch.save(resnet.state_dict(), "resnet.pth")
torch.jit.script(resnet).save("resnet.pt")
Path("resnet.py").write_text("""
from torchvision.models.resnet import BasicBlock, ResNet

class Net(ResNet):
    def __init__(self):
        super().__init__(BasicBlock, [2, 2, 2, 2])
""")
labels = {number: [f"n{number}", f"class {number}"] for number in range(1000)}
Path("index_to_name.json").write_text(json.dumps(labels))

torch.manual_seed(0)
ssd = ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=2, detections_per_img=5)
for name, parameter in ssd.head.classification_head.named_parameters():
    if name.endswith("1.bias"):
        parameter.data.normal_()  # or every box would have a score of 0.5
torch.jit.script(ssd.eval()).save("ssd.pt")
torch.save({f"ssd.{key}": value for key, value in ssd.state_dict().items()}, "ssd.pth")
Path("ssd.py").write_text("""
import torch
from torchvision.models.detection import ssdlite320_mobilenet_v3_large as build

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.ssd = build(weights_backbone=None, num_classes=2, detections_per_img=5)

    def forward(self, images):
        return self.ssd(images)
""")

for folder, name, kind in [
    (
        "distilbert",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        transformers.AutoModelForSequenceClassification,
    ),
    ("distilgpt2", "distilbert/distilgpt2", transformers.AutoModelForCausalLM),
]:
    kind.from_pretrained(name).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(folder)
