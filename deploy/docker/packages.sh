#!/bin/bash
# Usage: VARIANT=cpu|cuda EXTRAS=onnx,torch PIP_PACKAGES='...' packages.sh WHEEL
# Makes /home/venv, with TorchServe's three commands in it.
set -euo pipefail

fail() {
    echo "$*" >&2
    exit 1
}

[ $# -eq 1 ] || fail "Found several wheels: $*. Leave one in dist/."
[ -f "$1" ] || fail "Found no wheel of torchd. Run 'make wheel' first."
# shellcheck disable=SC2153
read -ra extras <<<"${EXTRAS//,/ }"
read -ra packages <<<"$PIP_PACKAGES"

kept=""
for extra in "${extras[@],,}"; do
    case $VARIANT/$extra in
    # The two builds of ONNX Runtime write the same files, so only one may be installed.
    cuda/onnx) packages+=('onnxruntime-gpu[cuda,cudnn]') ;;
    cpu/tensorrt) fail "EXTRAS has tensorrt, which needs --build-arg VARIANT=cuda." ;;
    */onnx | */torch | */llm | */tensorrt | */ipex) kept+=${kept:+,}$extra ;;
    # pip would only warn.
    *) fail "EXTRAS has '$extra'. The extras are onnx, torch, llm, tensorrt and ipex." ;;
    esac
done
[[ $kept != *torch* || $kept != *ipex* ]] ||
    fail "EXTRAS has torch and ipex, which brings a torch of its own. Leave one out."

if [[ $kept == *llm* ]]; then
    "$(dirname "$0")/system.sh" g++ git make
    # Not for this machine's CPU alone: the image runs on others.
    export CMAKE_ARGS="-DGGML_NATIVE=OFF -DLLAVA_BUILD=OFF"
fi

python3 -m venv /home/venv
/home/venv/bin/pip install --no-cache-dir --disable-pip-version-check \
    "$1${kept:+[$kept]}" "${packages[@]}"
/home/venv/bin/torchd compat link /home/venv
