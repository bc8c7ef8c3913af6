"""Trains the digit classifier, and writes digits.onnx and seven.json beside this file.

The data is the copy that scikit-learn ships of "Optical Recognition of Handwritten Digits"
(E. Alpaydin and C. Kaynak, UCI Machine Learning Repository).
"""

# scikit-learn ships no type information.
# mypy: disable-error-code="import-untyped"

import json
from pathlib import Path

from onnx import ModelProto, TensorProto, helper, numpy_helper
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

HERE = Path(__file__).parent


def to_onnx(classifier: MLPClassifier) -> ModelProto:
    """The two layers, and nothing else: a class's number is its digit, so no lookup is needed."""
    names = ["w1", "w2", "b1", "b2"]
    arrays = [*classifier.coefs_, *classifier.intercepts_]
    graph = helper.make_graph(
        [
            helper.make_node("Gemm", ["pixels", "w1", "b1"], ["sums"]),
            helper.make_node("Relu", ["sums"], ["hidden"]),
            helper.make_node("Gemm", ["hidden", "w2", "b2"], ["scores"]),
            helper.make_node("ArgMax", ["scores"], ["label"], axis=1, keepdims=0),
            helper.make_node("Softmax", ["scores"], ["probabilities"]),
        ],
        "digits",
        # A free first dimension lets the server join requests.
        [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, ["batch", 64])],
        [
            helper.make_tensor_value_info("label", TensorProto.INT64, ["batch"]),
            helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["batch", 10]),
        ],
        [numpy_helper.from_array(array, name) for array, name in zip(arrays, names)],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)


def main() -> None:
    pixels, labels = load_digits(return_X_y=True)
    train_pixels, test_pixels, train_labels, test_labels = train_test_split(
        pixels.astype("float32"), labels, test_size=0.25, stratify=labels, random_state=0
    )
    classifier = MLPClassifier(hidden_layer_sizes=(64,), alpha=1.0, max_iter=1000, random_state=0)
    classifier.fit(train_pixels, train_labels)
    right = int((classifier.predict(test_pixels) == test_labels).sum())
    print(f"held out: {right} of {len(test_labels)} right ({right / len(test_labels):.1%})")

    (HERE / "digits.onnx").write_bytes(to_onnx(classifier).SerializeToString())
    seven = test_pixels[test_labels == 7][:1].astype(int)
    (HERE / "seven.json").write_text(json.dumps(seven.tolist()) + "\n")


if __name__ == "__main__":
    main()
