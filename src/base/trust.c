#include "base/trust.h"

#include <stdlib.h>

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

const char *td_chosen_ca_file(void) {
    static const char *const names[] = {"CURL_CA_BUNDLE", "SSL_CERT_FILE"};
    for (size_t i = 0; i < TD_COUNT(names); i++) {
        const char *file = getenv(names[i]);
        if (file && *file) return file;
    }
    return td_system_ca_file();
}
