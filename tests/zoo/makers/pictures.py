"""Image files of every kind, and what Pillow and torchvision make of them."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import Image
from torchvision import transforms as T

random = np.random.default_rng(0)


def picture(width, height, mode="RGB"):
    """Colours that drift, under enough noise that one misplaced pixel shows."""
    bands = len(mode)
    coarse = random.integers(0, 256, (5, 7, bands), np.uint8)
    smooth = [Image.fromarray(coarse[..., i]).resize((width, height)) for i in range(bands)]
    noisy = np.dstack(smooth) + random.integers(-60, 60, (height, width, bands))
    return Image.frombytes(mode, (width, height), noisy.clip(0, 255).astype(np.uint8).tobytes())


def chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def write_png(name, pixels, color_type, interlaced=False):
    """Pillow reads interlacing and 16-bit colour, and writes neither."""
    height, width = pixels.shape[:2]
    adam7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
    passes = [*adam7, (0, 1, 1, 2)] if interlaced else [(0, 0, 1, 1)]
    rows = b"".join(b"\0" + r.tobytes() for x, y, dx, dy in passes for r in pixels[y::dy, x::dx])
    head = struct.pack(">IIBBBBB", width, height, pixels.itemsize * 8, color_type, 0, 0, interlaced)
    chunks = chunk(b"IHDR", head) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    Path(name).write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)


wide, tall, clear = picture(203, 117), picture(90, 301), picture(203, 117, "RGBA")
for name, image, options in [
    ("wide.jpg", wide, {}),
    ("tall.jpg", tall, {}),
    ("444.jpg", wide, {"subsampling": 0}),
    ("422.jpg", wide, {"subsampling": 1}),
    ("progressive.jpg", wide, {"progressive": True}),
    ("progressive-tall.jpg", tall, {"progressive": True}),
    ("restarts.jpg", tall, {"restart_marker_blocks": 3}),
    ("rgb.jpg", wide, {"keep_rgb": True}),
    ("grey.jpg", wide.convert("L"), {}),
    ("cmyk.jpg", picture(203, 117, "CMYK"), {}),
    ("large.jpg", picture(1920, 1280), {}),
    ("dot.jpg", picture(1, 1), {}),
    ("tiny.jpg", picture(3, 2), {}),
    ("strip.jpg", picture(400, 5), {}),
    ("wide.png", wide, {}),
    ("alpha.png", clear, {}),
    ("grey.png", wide.convert("L"), {}),
    ("grey-alpha.png", clear.convert("LA"), {}),
    ("grey-key.png", wide.convert("L"), {"transparency": 100}),
    ("bits.png", wide.convert("1"), {}),
    ("palette.png", wide.quantize(200), {}),
    ("palette-4.png", wide.quantize(16), {"bits": 4, "transparency": 3}),
    ("lossy.webp", wide, {}),
    ("lossless.webp", tall, {"lossless": True}),
    ("alpha.webp", clear, {}),
    ("foreign.gif", wide, {}),
    ("foreign.bmp", wide, {}),
    ("foreign.tiff", wide, {}),
    ("foreign.ppm", wide, {}),
    ("foreign.tga", wide, {}),
    ("foreign.webp", wide, {"save_all": True, "append_images": [wide.rotate(180)]}),
]:
    image.save(name, **options)
write_png("interlaced.png", np.asarray(tall), 2, interlaced=True)
write_png("16.png", random.integers(0, 65536, (40, 50, 3)).astype(">u2"), 2)
write_png("alpha-16.png", random.integers(0, 65536, (40, 50, 4)).astype(">u2"), 6)
write_png("grey-16.png", random.integers(0, 65536, (40, 50)).astype(">u2"), 0)


def opened(path):
    image = Image.open(io.BytesIO(path.read_bytes()))
    if image.mode == "I;16":  # convert() would clip it, and leave a white picture
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGB")


BICUBIC = T.InterpolationMode.BICUBIC
STEPS = {
    "nothing": [],
    "crop": [T.CenterCrop((37, 50))],
    "crop-beyond": [T.CenterCrop((150, 121))],
    "short-side": [T.Resize(40)],
    "exact": [T.Resize((31, 333))],
    "both": [T.Resize(64), T.CenterCrop(45)],
    "bicubic": [T.Resize(64, BICUBIC), T.CenterCrop(45)],
    "grey": [T.Grayscale(), T.Resize(64), T.CenterCrop(45)],
}
NORMALIZE = T.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
IMAGENET = T.Compose([T.Resize(256), T.CenterCrop(224), T.ToTensor(), NORMALIZE])
images = {p.name: opened(p) for p in sorted(Path().iterdir()) if p.stem != "foreign"}
for case, steps in STEPS.items():
    done = {name: np.atleast_3d(T.Compose(steps)(image)) for name, image in images.items()}
    np.savez(case, **done)
np.savez("imagenet", **{n: IMAGENET(images[n]).numpy() for n in ("large.jpg", "tall.jpg")})
