"""One tiny model, as TorchScript and as an AOTInductor package."""

import torch


class Doubler(torch.nn.Module):
    def forward(self, x):
        return x * 2


torch.jit.script(Doubler()).save("script.pt")
rows = {0: torch.export.Dim("rows", max=64)}
program = torch.export.export(Doubler(), (torch.ones(2, 2),), dynamic_shapes=(rows,))
torch._inductor.aoti_compile_and_package(program, package_path="package.pt2")
