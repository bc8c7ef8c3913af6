"""ResNet-18 and DistilBERT, exported but not compiled, with inputs and eager torch's answers."""

import json
from pathlib import Path

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch.export import Dim, export
from torchvision.models import resnet18

SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
torch.manual_seed(0)
torch.set_grad_enabled(False)
rows = Dim("rows", max=64)

resnet = resnet18().eval()
resnet.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
images = torch.nn.functional.interpolate(torch.randn(3, 3, 14, 14), size=224, mode="bilinear")
np.save("images.npy", images.numpy())
torch.export.save(export(resnet, (images,), dynamic_shapes=({0: rows},)), "resnet.pt2")
torch.jit.script(resnet).save("resnet.pt")


class Logits(torch.nn.Module):
    """A plain dict, so that the program loads where transformers is not installed."""

    def __init__(self):
        super().__init__()
        self.model = transformers.AutoModelForSequenceClassification.from_pretrained(SST2)

    def forward(self, input_ids, attention_mask):
        return {"logits": self.model(input_ids, attention_mask).logits}


def encode(*texts):
    found = tokenizer(list(texts), padding=True, return_tensors="pt")
    return {name: found[name] for name in ("input_ids", "attention_mask")}


bert, tokenizer = Logits().eval(), transformers.AutoTokenizer.from_pretrained(SST2)
requests = [
    encode("A wonderful, moving film.", "Dull from start to finish, and far too long."),
    encode("I loved it"),
]
shapes = dict.fromkeys(requests[0], {0: rows, 1: Dim("tokens", max=511)})  # noqa: RUF024
torch.export.save(export(bert, (), requests[0], dynamic_shapes=shapes), "distilbert.pt2")

cases = [
    [{name: value.tolist() for name, value in each.items()}, bert(**each)["logits"].tolist()]
    for each in requests
]
answers = {"resnet": resnet(images).tolist(), "distilbert": cases}
Path("expected.json").write_text(json.dumps(answers))
