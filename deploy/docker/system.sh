#!/bin/sh
# Usage: system.sh [PACKAGE...]
# Gives a Debian or Ubuntu image Python, those packages, and TorchServe's user and folders. What is
# there already stays, so each stage can add to it.
set -eu

set -- ca-certificates libgomp1 python3-venv "$@"
if ! dpkg --status "$@" >/dev/null 2>&1; then
    apt-get -qq update
    DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "$@"
    rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
fi

if ! id model-server >/dev/null 2>&1; then
    # Ubuntu's images have given 1000 away.
    if getent passwd 1000 >/dev/null; then userdel "$(id -un 1000)"; fi
    useradd --uid 1000 --user-group --home-dir /home/model-server --no-create-home model-server
    install -d -o 1000 -g 1000 /home/model-server /home/model-server/model-store
    # For any user: `docker run --user` and OpenShift choose their own.
    install -d -o 1000 -g 1000 -m 1777 /home/model-server/tmp
fi
