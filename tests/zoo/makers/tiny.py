"""A tiny seeded model for each built-in handler, images, and answers. It runs on torch 1.4 too."""

import importlib
import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision import transforms

SOURCES = {
    "classifier": """
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(3, 7, 32, stride=32)

    def forward(self, x):
        return self.conv(x).tanh().mean(dim=[2, 3])
""",
    "grey": """
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(1, 3, 8)

    def forward(self, x):
        return self.conv(x).mean(dim=[2, 3])
""",
    "segmenter": """
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(3, 3, 1)

    def forward(self, x):
        return {"out": self.conv(x)}
""",
    "detector": """
    def forward(self, images):
        return [
            {
                "boxes": torch.tensor([[0.0, 1.0, x.shape[2], x.shape[1]]] * 3),
                "labels": torch.tensor([2, 0, 1]),
                "scores": x.mean(dim=[1, 2]),
            }
            for x in images
        ]
""",
    "words": """
    def __init__(self):
        super().__init__()
        self.embedding = torch.nn.EmbeddingBag(20, 4)
        self.linear = torch.nn.Linear(4, 7)

    def forward(self, ids, offsets):
        return self.linear(self.embedding(ids, offsets))
""",
}
LABELS = ["ant", "bee", "cat", "dog", "émeu", "fox", "gnu"]
VOCABULARY = ["<unk>", "i", "do", "not", "like", "cafe", "cats", "do not", "like cats", "not like"]
TEXTS = {
    "I <b>don't</b> like Café&nbsp;!": [1, 2, 3, 4, 5, 0, 7, 9, 0],
    "like cats": [4, 6, 8],
    "zebra": [0],
}

torch.manual_seed(0)
torch.set_grad_enabled(False)
nets = {}
for name, body in SOURCES.items():
    Path(f"{name}.py").write_text(f"import torch\n\nclass Net(torch.nn.Module):{body}")
    importlib.invalidate_caches()
    nets[name] = importlib.import_module(name).Net().eval()
    torch.save(nets[name].state_dict(), f"{name}.pth")
torch.jit.script(nets["classifier"]).save("classifier.pt")
torch.save({word: number for number, word in enumerate(VOCABULARY)}, "source_vocab.pt")
Path("index_to_name.json").write_text(json.dumps(dict(enumerate(LABELS))))
for name in ("classifier", "segmenter"):
    np.savez(name, **{key: value.numpy() for key, value in nets[name].state_dict().items()})


def picture(width, height):
    """Bright in red and blue and dark in green, so that the detector keeps two boxes of three."""
    low, high = np.array([120, 0, 100]), np.array([255, 150, 255])
    coarse = low + np.random.RandomState(width).rand(6, 6, 3) * (high - low)
    return Image.fromarray(coarse.astype(np.uint8)).resize((width, height), Image.BICUBIC)


pictures = {
    "rgb.jpg": picture(333, 250),
    "tall.png": picture(61, 90),
    "grey.png": picture(80, 50).convert("L"),
    "rgba.png": picture(70, 70).convert("RGBA"),
    "palette.gif": picture(50, 65).convert("P"),
    "cmyk.jpg": picture(90, 40).convert("CMYK"),
}
for name, image in pictures.items():
    image.save(name)
Image.fromarray(np.asarray(pictures["grey.png"]).astype(np.uint16) * 257).save("grey16.png")
Image.new("1", (14000, 13000)).save("huge.png")
Image.new("RGB", (1, 20000)).save("strip.png")

imagenet = transforms.Compose(
    [
        transforms.Resize(256),
        transforms.CenterCrop(224),
        transforms.ToTensor(),
        transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
)


def labelled(scores):
    return dict(zip(LABELS, scores.softmax(dim=1)[0].tolist()))  # noqa: B905 (Python 3.8)


def best(scores):
    return dict(sorted(labelled(scores).items(), key=lambda item: -item[1])[:5])


answers = {"classifier": {}, "detector": {}}
for name in pictures:
    image = Image.open(name).convert("RGB")
    answers["classifier"][name] = best(nets["classifier"](imagenet(image)[None]))
    found = nets["detector"]([transforms.ToTensor()(image)])[0]
    answers["detector"][name] = [
        {LABELS[found["labels"][at]]: found["boxes"][at].tolist(), "score": score}
        for at, score in enumerate(found["scores"].tolist())
        if score >= 0.5
    ]
answers["ones"] = best(nets["classifier"](torch.ones(1, 3, 32, 32)))
answers["grey"] = best(nets["grey"](transforms.ToTensor()(Image.open("grey.png"))[None]))
answers["words"] = {
    text: labelled(nets["words"](torch.tensor(ids), torch.tensor([0])))
    for text, ids in TEXTS.items()
}

pixels = imagenet(Image.open("rgb.jpg"))[None]
shares, classes = nets["segmenter"](pixels)["out"].softmax(dim=1).max(dim=1)
answers["segmenter"] = torch.stack([classes[0].float(), shares[0]], dim=-1).tolist()
# Integrated gradients add up to what the input adds to the score of an input of zeros.
answers["gain"] = (nets["classifier"](pixels) - nets["classifier"](pixels * 0))[0].tolist()
Path("expected.json").write_text(json.dumps(answers))
