"""Tiny models for `torchd export`, with inputs and plain torch's answers."""

import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision import transforms

BODIES = {
    "vision": """
    def __init__(self):
        super().__init__()
        nn = torch.nn
        self.features = nn.Sequential(
            nn.MaxPool2d(4), nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.AdaptiveAvgPool2d(1)
        )
        self.head = nn.Linear(4, 6)

    def forward(self, image):
        found = self.features(image)
        return self.head(found.view(found.size(0), -1))
""",
    "linear": """
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 2)

    def forward(self, x):
        return self.layer(x)
""",
    "tokens": """
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(10, 2)

    def forward(self, ids, scale=None, mask=None):
        states = self.table(ids) * mask[..., None]
        return {"logits": states.sum(1), "states": states}
""",
}
torch.manual_seed(0)
nets = {}
for name, body in BODIES.items():
    source = f"import torch\n\nclass Net(torch.nn.Module):{body}"
    Path(f"{name}.py").write_text(source)
    nets[name] = __import__(name).Net().eval()
    torch.save(nets[name].state_dict(), f"{name}.pth")
torch.jit.script(nets["vision"]).save("vision.pt")
torch.jit.trace(nets["linear"], torch.ones(1, 3)).save("linear.pt")


class Pair(torch.nn.Module):
    def forward(self, a, b, parts: float = 2.0):
        return a - b, None, a * 2, b.float() / parts


torch.jit.script(Pair()).save("pair.pt")
rows = ({0: torch.export.Dim("rows", max=8)},)
program = torch.export.export(nets["linear"], (torch.ones(2, 3),), dynamic_shapes=rows)
torch.export.save(program, "program.pt2")

image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8))
image.save("photo.png")
steps = [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()]
steps.append(transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
labels = list("abcdef")
Path("index_to_name.json").write_text(json.dumps(dict(enumerate(labels))))
best = nets["vision"](transforms.Compose(steps)(image)[None]).softmax(1)[0].topk(5)
tokens = {"ids": [[1, 2, 3]] * 3, "mask": [[1, 1, 0]] * 3}
found = nets["tokens"](**{key: torch.tensor(value) for key, value in tokens.items()})
answers = {
    "vision": {
        labels[at]: p for at, p in zip(best.indices.tolist(), best.values.tolist(), strict=True)
    },
    "linear": nets["linear"](torch.tensor([1.0, 2.0, 3.0])).tolist(),
    "tokens": [tokens, {key: value.tolist() for key, value in found.items()}],
}
Path("expected.json").write_text(json.dumps(answers))
