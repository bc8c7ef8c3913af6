#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "wire/shelf.h"
#include "wire/wire.h"
#include "worker/serve.h"

#ifdef __SANITIZE_ADDRESS__
/* GCC 12's leak check guesses where a loaded library's thread-local data lies, such as libjpeg's,
 * and crashes on the addresses for which the guess is wrong. */
const char *__asan_default_options(void);
__attribute__((visibility("default"))) const char *__asan_default_options(void) {
    return "intercept_tls_get_addr=0";
}
#endif

/* By default GNU's OpenMP threads spin for milliseconds as they wait for each other. Once any other
 * process wants one of their cores, llama.cpp is then over a hundred times slower. */
static void spin_only_briefly(void) {
    if (!getenv("OMP_WAIT_POLICY")) setenv("GOMP_SPINCOUNT", "1000", 0);
}

int main(void) {
    td_gate *gate =
        mmap(NULL, TD_SHARED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, TD_WIRE_GATE_FD, 0);
    /* A program that a plug-in starts must not hold the socket open after we die. */
    if (gate == MAP_FAILED || fcntl(TD_WIRE_SOCKET_FD, F_SETFD, FD_CLOEXEC) != 0) {
        fputs("torchd-worker is started by torchd; try `torchd serve MODEL`\n", stderr);
        return 2;
    }
    close(TD_WIRE_GATE_FD);
    spin_only_briefly();
    setvbuf(stdout, NULL, _IOLBF, 0);
    return td_worker_serve(TD_WIRE_SOCKET_FD, gate);
}
