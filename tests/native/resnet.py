"""ResNet-18 as an ONNX graph, from weights with torchvision's names. It needs no torch."""

import onnx
from onnx import TensorProto, helper, numpy_helper


def write_resnet18(path, weights):
    nodes = []

    def node(kind, *inputs, **attributes):
        nodes.append(helper.make_node(kind, inputs, [f"v{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def convolve(x, conv, norm, stride):
        pad = weights[f"{conv}.weight"].shape[-1] // 2
        x = node("Conv", x, f"{conv}.weight", strides=[stride] * 2, pads=[pad] * 4)
        parts = ["weight", "bias", "running_mean", "running_var"]
        return node("BatchNormalization", x, *(f"{norm}.{part}" for part in parts))

    x = node("Relu", convolve("image", "conv1", "bn1", 2))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{layer}.{number}" for layer in range(1, 5) for number in range(2)):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = node("Relu", convolve(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1))
        y = convolve(y, f"{block}.conv2", f"{block}.bn2", 1)
        if shrinks:
            x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = node("Relu", node("Add", x, y))
    x = node(
        "Gemm", node("Flatten", node("GlobalAveragePool", x)), "fc.weight", "fc.bias", transB=1
    )
    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["N", 3, 224, 224])],
        [helper.make_tensor_value_info(x, TensorProto.FLOAT, ["N", 1000])],
        [numpy_helper.from_array(weights[n], n) for n in weights if "num_batches" not in n],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path
    )
    return path
