#!/usr/bin/env bash
# Usage: scripts/gpu_bundle.sh BUILD FOLDER
# Fills FOLDER with torchd, the libraries that it needs and the GPU checks, so that it can be
# copied to a machine that has no network and no compiler for torchd.
set -euo pipefail

build=$1
folder=$2
root=$(cd "$(dirname "$0")/.." && pwd)
limit_mb=60

rm -rf "${folder:?}"/{bin,include,lib}
cmake --install "$build" --prefix "$folder" --strip >/dev/null
# The checks start no other program of ours, and those have large libraries.
find "$folder/lib/torchd" -maxdepth 1 -name 'torchd-*' ! -name torchd-worker ! -name torchd-doctor -delete
cp "$root"/tests/gpu/check_gpu.py "$root"/examples/digits/{digits.onnx,seven.json} "$folder"

# The C and C++ libraries stay the machine's own, as its torch and its driver need those.
ldd "$folder"/bin/torchd "$folder"/lib/torchd/{torchd-*,*.so,runtimes/*.so} |
    awk '$2 == "=>" && $3 ~ /^\// && $1 !~ /^lib(c|m|dl|rt|pthread|resolv|stdc\+\+|gcc_s|torch.*|c10)\.so/ { print $3 }' |
    sort -u | xargs cp -L -t "$folder/lib"

size_mb=$(du -sm --apparent-size "$folder" | cut -f1)
echo "$folder holds $size_mb MB"
if [ "$size_mb" -ge $limit_mb ]; then
    echo "That is over the limit of $limit_mb MB." >&2
    exit 1
fi
