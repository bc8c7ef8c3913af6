#include "base/trust.h"

#include "base/fs.h"

const char *td_system_ca_file(void) {
    static const char *const paths[] = {
        "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu, Arch */
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora, RHEL */
        "/etc/pki/tls/certs/ca-bundle.crt",
        "/etc/ssl/ca-bundle.pem", /* SUSE */
        "/etc/ssl/cert.pem",
    };
    for (size_t i = 0; i < TD_COUNT(paths); i++)
        if (td_is_file(paths[i])) return paths[i];
    return NULL;
}
