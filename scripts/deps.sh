#!/usr/bin/env bash
# Usage: scripts/deps.sh GROUP...
# Checks that the groups' system packages are there. Installs the missing ones with apt if it may,
# and otherwise prints the command and fails.
set -euo pipefail

# group, Debian's package, and a command that succeeds when it or an equivalent is installed
# shellcheck disable=SC2016
table='
build   gcc                have_command ${CC:-cc}
build   g++                have_command ${CXX:-c++}
build   cmake              have_command cmake
build   pkg-config         have_command pkg-config
build   libuv1-dev         have_library libuv
build   libmicrohttpd-dev  have_library libmicrohttpd
build   libgnutls28-dev    have_library gnutls
build   libnghttp2-dev     have_library libnghttp2
build   libprotobuf-c-dev  have_library libprotobuf-c
build   protobuf-c-compiler  have_command protoc-gen-c
build   protobuf-compiler  have_command protoc
build   libjansson-dev     have_library jansson
build   libyaml-dev        have_library yaml-0.1
build   libpcre2-dev       have_library libpcre2-8
build   libarchive-dev     have_library libarchive
build   zlib1g-dev         have_library zlib
build   libcurl4-gnutls-dev  have_library libcurl
build   libsimdjson-dev    have_library simdjson
build   libdragonbox-dev   have_headers dragonbox
build   libjpeg-dev        have_library libjpeg
build   libpng-dev         have_library libpng
build   libwebp-dev        have_library libwebp
build   nettle-dev         have_library nettle
unit    libcmocka-dev      have_library cmocka
format  clang-format       have_command clang-format
tidy    clang-tidy         have_command clang-tidy
fuzz    clang              have_command clang++
fuzz    libclang-rt-dev    have_libfuzzer
fuzz    llvm               have_command llvm-symbolizer
python  python3-venv       have_venv
curl    curl               have_command curl
openssl openssl            have_command openssl
shells  zsh                have_command zsh
shells  fish               have_command fish
man     mandoc             have_command mandoc
wrk     wrk                have_command wrk
java    openjdk-17-jre-headless  have_java 17
ip      iproute2           have_command ip
systemd systemd            have_command systemd-analyze
image   buildah            have_command buildah
image   mmdebstrap         have_command mmdebstrap
browser chromium           have_command chromium
browser chromium-driver    have_command chromedriver
browser fonts-liberation   have_font Liberation
'

have_command() { command -v "$1"; }
have_library() { pkg-config --exists "$1"; }
have_headers() { compgen -G "/usr/include/$1*" || compgen -G "/usr/local/include/$1*"; }
have_font() { compgen -G "/usr/share/fonts/*/*/$1*" || compgen -G "/usr/share/fonts/*/$1*"; }
have_venv() { "${PYTHON:-python3}" -c 'import ensurepip, venv'; }
have_libfuzzer() { compgen -G "$(clang -print-runtime-dir)/libclang_rt.fuzzer*"; }
have_java() {
    local major
    major=$(java -version 2>&1 | sed -n 's/.* version "\([0-9]*\).*/\1/p')
    [ "${major:-0}" -ge "$1" ]
}

missing_packages() {
    local group package probe
    while read -r group package probe; do
        if [[ -n $group && " $* " == *" $group "* ]] && ! eval "$probe" &>/dev/null; then
            echo "$package"
        fi
    done <<<"$table"
}

mapfile -t missing < <(missing_packages "$@")
[ ${#missing[@]} -eq 0 ] && exit 0

as_root=()
[ "$(id -u)" -eq 0 ] || as_root=(sudo --non-interactive)
if ! command -v apt-get >/dev/null || ! "${as_root[@]}" true 2>/dev/null; then
    cat >&2 <<MESSAGE
Some packages are missing. On Debian or Ubuntu, install them with

    sudo apt-get update && sudo apt-get install ${missing[*]}

Elsewhere, install their equivalents. Then run make again.
MESSAGE
    exit 1
fi

echo "Installing with apt: ${missing[*]}" >&2
apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
# One dead source fails the update, yet the others may hold all that is needed.
"${apt[@]}" update </dev/null >&2 || true
"${apt[@]}" install --no-install-recommends "${missing[@]}" </dev/null >/dev/null

mapfile -t missing < <(missing_packages "$@")
if [ ${#missing[@]} -gt 0 ]; then
    echo "Installed, but still not usable: ${missing[*]}. Check PATH and PKG_CONFIG_PATH." >&2
    exit 1
fi
