"""ResNet-18 for each of the three runtimes, with an input and plain torch's scores for it."""

# The environment that checks types has none of these.
# mypy: disable-error-code="import-untyped, import-not-found"

import numpy
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torchvision.models import resnet18

torch.manual_seed(0)
torch.set_grad_enabled(False)
resnet = resnet18().eval()
resnet.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
image = torch.nn.functional.interpolate(torch.randn(1, 3, 14, 14), size=224, mode="bilinear")
numpy.save("image.npy", image.numpy())
numpy.save("scores.npy", resnet(image).numpy())

torch.jit.script(resnet).save("resnet.pt")
torch.onnx.export(resnet, (image,), "resnet.onnx", external_data=False, verbose=False)
torch.set_num_threads(1)
program = torch.export.export(resnet, (image,))
torch._inductor.aoti_compile_and_package(
    program, package_path="resnet.pt2", inductor_configs={"freezing": True}
)
