#include "model/ends.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fs.h"

static bool open_pair(td_ends *ends, int which) {
    int pair[2];
    int status = which == TD_END_SOCKET ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair)
                                        : pipe2(pair, O_CLOEXEC);
    if (status != 0) return false;
    ends->ours[which] = pair[0];
    ends->theirs[which] = pair[1];
    return true;
}

static bool open_gate(td_ends *ends) {
    int fd = memfd_create("torchd-gate", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    ends->theirs[TD_END_GATE] = fd;
    /* Sealed, or a worker could shrink it and crash the server with SIGBUS. */
    if (fd < 0 || ftruncate(fd, TD_SHARED_BYTES) != 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0)
        return false;
    void *gate = mmap(NULL, TD_SHARED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (gate != MAP_FAILED) ends->gate = gate;
    return ends->gate;
}

bool td_ends_open(td_ends *ends, td_error *err) {
    *ends = (td_ends){.ours = {-1, -1, -1}, .theirs = {-1, -1, -1, -1}};
    if (open_gate(ends) && open_pair(ends, TD_END_OUT) && open_pair(ends, TD_END_ERR) &&
        open_pair(ends, TD_END_SOCKET))
        return true;
    td_fail(err, TD_INTERNAL, "cannot start a worker: %s", strerror(errno));
    td_ends_close(ends);
    return false;
}

void td_ends_close(td_ends *ends) {
    td_close_all(ends->ours, TD_COUNT(ends->ours));
    td_close_all(ends->theirs, TD_COUNT(ends->theirs));
    td_gate_unmap(ends->gate);
    ends->gate = NULL;
}

void td_gate_unmap(td_gate *gate) {
    if (gate) munmap(gate, TD_SHARED_BYTES);
}
