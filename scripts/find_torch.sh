#!/usr/bin/env bash
# Usage: scripts/find_torch.sh [--ours | --wheel | --fetch]
# Prints the folder of the torch that the TorchScript shim is built for, if there is one: the
# active Python's, or else that of the `torch` environment. With --ours, only the latter.
# With --wheel, the latter or else a copy of the same torch without the gigabytes of CUDA's
# libraries, which is enough to build against. --fetch downloads that copy if there is neither.
set -euo pipefail

scripts=$(dirname "$0")
env=$("$scripts/env.sh" --path torch)
requirements=$scripts/../requirements/torch.txt
copy=${env%/envs/torch}/torch-headers

torch_of() {
    "$1" -c 'import importlib.util as u, os; print(os.path.dirname(u.find_spec("torch").origin))' \
        2>/dev/null
}
is_current() { cmp -s "$requirements" "$1/requirements.txt"; }

case ${1:-} in
--wheel | --fetch)
    is_current "$env" && torch_of "$env/bin/python" && exit
    if [ "$1" = --fetch ] && ! is_current "$copy"; then
        echo "Downloading torch, to build the TorchScript runtime for it, into $copy" >&2
        rm -rf "$copy"
        "$("$scripts/env.sh" wheel)/bin/python" -m pip install --quiet --disable-pip-version-check \
            --no-deps --no-compile --target "$copy" -r "$requirements" >&2
        cp "$requirements" "$copy/requirements.txt"
    fi
    ! is_current "$copy" || echo "$copy/torch"
    ;;
--ours) torch_of "$env/bin/python" || true ;;
*) torch_of "${PYTHON:-python3}" || torch_of "$env/bin/python" || true ;;
esac
