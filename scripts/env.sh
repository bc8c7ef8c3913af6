#!/usr/bin/env bash
# Usage: scripts/env.sh [--path] NAME
# Makes the virtual environment that requirements/NAME.txt describes, unless it is up to date,
# and prints its folder. A line "# sees: OTHER" lends it OTHER's packages, so that torch, at
# several gigabytes, is installed once. A line "# python: 3.8" asks for that version, from PATH,
# pyenv or conda-forge, whichever has it first. With --path it only prints the folder.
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
# Checkouts share the cache, so an environment that this one does not describe is left alone.
if [ ! -f "$requirements" ]; then
    echo "There is no environment '$name': $requirements is missing." >&2
    exit 1
fi

site_packages() { "$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }

# Prints an interpreter of version $1 that can make environments.
find_python() {
    local candidate candidates=("python$1") own=$cache/pythons/$1
    if command -v pyenv >/dev/null; then
        candidates+=("$(pyenv root)/versions/$1".*/bin/python)
    fi
    for candidate in "${candidates[@]}" "$own/bin/python"; do
        # It is run, as pyenv puts a name on PATH for versions that it then refuses.
        "$candidate" -c 'import ensurepip, sys, venv; print(sys.executable)' 2>/dev/null && return
    done
    if ! command -v micromamba >/dev/null; then
        echo "The '$name' environment needs Python $1. Put python$1, pyenv with that version," \
            "or micromamba on PATH, and run this again." >&2
        return 1
    fi
    echo "Installing Python $1 from conda-forge in $own" >&2
    rm -rf "$own"
    micromamba create --quiet --yes --prefix "$own" --override-channels --channel conda-forge \
        "python=$1" >&2 && echo "$own/bin/python"
}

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
    version=$(sed -n 's/^# python: //p' "$requirements")
    if [ -n "$version" ]; then
        python=$(find_python "$version")
    else
        "$root/scripts/deps.sh" python
        python=${PYTHON:-python3}
    fi
    echo "Installing the '$name' environment in $env" >&2
    "$python" -m venv --clear "$env" >&2
    for other in "${lent[@]}"; do
        site_packages "$other" >>"$(site_packages "$env")/lent.pth"
    done
    if grep -q '^[^#]' "$requirements"; then
        "$env/bin/python" -m pip install --quiet --disable-pip-version-check -r "$requirements" >&2
    fi
    cp "$requirements" "$env/requirements.txt"
fi
echo "$env"
