#!/usr/bin/env bash
# Usage: scripts/env.sh [--path] NAME
# Makes the virtual environment that requirements/NAME.txt describes, unless it is up to date,
# and prints its folder. A line "# sees: OTHER" lends it OTHER's packages, so that torch, at
# several gigabytes, is installed once. With --path it only prints the folder.
set -euo pipefail

name=${*: -1}
root=$(cd "$(dirname "$0")/.." && pwd)
cache=${TORCHD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/torchd}
requirements=$root/requirements/$name.txt
env=$cache/envs/$name
if [ "$1" = --path ]; then
    echo "$env"
    exit
fi

# Without this, the environment would count as out of date, and be emptied.
if [ ! -f "$requirements" ]; then
    echo "There is no environment '$name': $requirements is missing" >&2
    exit 1
fi

site_packages() { "$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }

lent=()
read -ra others <<<"$(sed -n 's/^# sees: //p' "$requirements")"
for other in "${others[@]}"; do
    lent+=("$("$0" "$other")")
done

mkdir -p "$cache/envs"
exec 9>"$env.lock"
flock --timeout 1800 9

# The copy is written last, so an interrupted install starts again from nothing.
if ! cmp -s "$requirements" "$env/requirements.txt" || ! "$env/bin/python" -c '' 2>/dev/null; then
    "$root/scripts/deps.sh" python
    echo "Installing the '$name' environment in $env" >&2
    "${PYTHON:-python3}" -m venv --clear "$env" >&2
    for other in "${lent[@]}"; do
        site_packages "$other" >>"$(site_packages "$env")/lent.pth"
    done
    if grep -q '^[^#]' "$requirements"; then
        "$env/bin/python" -m pip install --quiet --disable-pip-version-check -r "$requirements" >&2
    fi
    cp "$requirements" "$env/requirements.txt"
fi
echo "$env"
