#include "base/random.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

void td_random_bytes(void *out, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t n = getrandom((char *)out + done, bytes - done, 0);
        if (n < 0 && errno != EINTR) {
            perror("torchd: getrandom");
            abort();
        }
        if (n > 0) done += (size_t)n;
    }
}

void td_random_uuid(char out[TD_UUID_CHARS + 1]) {
    /* Every request needs one, so one system call serves 64. */
    static _Thread_local unsigned char pool[64][16];
    static _Thread_local size_t left;
    if (left == 0) {
        td_random_bytes(pool, sizeof pool);
        left = sizeof pool / sizeof pool[0];
    }
    unsigned char *bytes = pool[--left];
    bytes[6] = (bytes[6] & 0x0F) | 0x40;
    bytes[8] = (bytes[8] & 0x3F) | 0x80;
    for (size_t i = 0; i < sizeof pool[0]; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10) *out++ = '-';
        *out++ = "0123456789abcdef"[bytes[i] >> 4];
        *out++ = "0123456789abcdef"[bytes[i] & 0x0F];
    }
    *out = '\0';
}
