#!/bin/bash
# Usage: EXTRAS=onnx,torch wheel.sh
# Makes the wheel. TorchScript's shim needs a download of torch, so only some extras get it.
set -euo pipefail

case ${EXTRAS,,} in
*torch* | *tensorrt*) exec make wheel ;;
*) exec make wheel TORCH= ;;
esac
