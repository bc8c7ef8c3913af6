"""Trains the digit classifier, and writes digits.onnx and seven.json beside this file.

The data is the copy that scikit-learn ships of "Optical Recognition of Handwritten Digits"
(E. Alpaydin and C. Kaynak, UCI Machine Learning Repository).
"""

# Neither library ships type information.
# mypy: disable-error-code="import-untyped"

import json
from pathlib import Path

from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

HERE = Path(__file__).parent


def main() -> None:
    pixels, labels = load_digits(return_X_y=True)
    train_pixels, test_pixels, train_labels, test_labels = train_test_split(
        pixels.astype("float32"), labels, test_size=0.25, stratify=labels, random_state=0
    )
    classifier = MLPClassifier(hidden_layer_sizes=(64,), alpha=1.0, max_iter=1000, random_state=0)
    classifier.fit(train_pixels, train_labels)
    right = int((classifier.predict(test_pixels) == test_labels).sum())
    print(f"held out: {right} of {len(test_labels)} right ({right / len(test_labels):.1%})")

    model = convert_sklearn(
        classifier,
        name="digits",
        # None leaves the batch dimension free, so that the server can join requests.
        initial_types=[("pixels", FloatTensorType([None, 64]))],
        options={"zipmap": False},
        target_opset={"": 13, "ai.onnx.ml": 1},
    )
    (HERE / "digits.onnx").write_bytes(model.SerializeToString())
    seven = test_pixels[test_labels == 7][:1].astype(int)
    (HERE / "seven.json").write_text(json.dumps(seven.tolist()) + "\n")


if __name__ == "__main__":
    main()
