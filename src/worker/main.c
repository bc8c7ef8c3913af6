#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "wire/wire.h"
#include "worker/serve.h"

int main(void) {
    td_gate *gate =
        mmap(NULL, sizeof *gate, PROT_READ | PROT_WRITE, MAP_SHARED, TD_WIRE_GATE_FD, 0);
    /* A program that a plug-in starts must not hold the socket open after we die. */
    if (gate == MAP_FAILED || fcntl(TD_WIRE_SOCKET_FD, F_SETFD, FD_CLOEXEC) != 0) {
        fputs("torchd-worker is started by torchd; try `torchd serve MODEL`\n", stderr);
        return 2;
    }
    close(TD_WIRE_GATE_FD);
    setvbuf(stdout, NULL, _IOLBF, 0);
    return td_worker_serve(TD_WIRE_SOCKET_FD, gate);
}
