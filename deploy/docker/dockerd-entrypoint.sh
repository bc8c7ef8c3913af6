#!/bin/bash
# The server replaces this script, and so is the container's first process: it gets the signals,
# and the container ends when it does.
set -u

case ${1:-serve} in
serve)
    exec torchserve --start --foreground --ts-config /home/model-server/config.properties \
        --disable-token-auth "${@:2}"
    ;;
torchserve) exec torchserve --foreground "${@:2}" ;;
torchd) exec "$@" ;;
esac

# A script for TorchServe's image may start the server in the background and return, since that
# image then idles. So this stays for as long as such a server runs, and passes signals on.
[ $# -gt 1 ] || set -- bash -c "$1"
stopped=false
stop() {
    stopped=true
    kill "$command" 2>/dev/null
    torchserve --stop >/dev/null
}
# `wait` returns early for a signal.
wait_for() {
    while kill -0 "$1" 2>/dev/null; do wait "$1"; done
    wait "$1"
}

# In the background, since a trap waits for a command in the foreground.
env --default-signal=INT,QUIT "$@" <&0 &
command=$!
trap stop TERM INT
# A terminal sends Ctrl-C to the command itself, which may be a prompt that goes on.
[ ! -t 0 ] || trap : INT
wait_for "$command"
status=$?
server=$(cat "${TMPDIR:-$TEMP}/.model_server.pid" 2>/dev/null)
if [ "$status" -eq 0 ] && kill -0 "$server" 2>/dev/null; then
    tail --pid="$server" --sleep-interval=0.2 --follow /dev/null &
    wait_for $!
    status=1
fi
$stopped || exit "$status"
