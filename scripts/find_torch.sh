#!/usr/bin/env bash
# Usage: scripts/find_torch.sh [--ours]
# Prints the folder of the torch that the TorchScript shim is built for, if there is one: the
# active Python's, or else that of the `torch` environment. With --ours, only the latter.
set -euo pipefail

candidates=("$("$(dirname "$0")/env.sh" --path torch)/bin/python")
[ "${1:-}" = --ours ] || candidates=("${PYTHON:-python3}" "${candidates[@]}")
program='import importlib.util as u, os; print(os.path.dirname(u.find_spec("torch").origin))'
for python in "${candidates[@]}"; do
    "$python" -c "$program" 2>/dev/null && break
done
exit 0
