/* A key and certificate for an https:// address that was given none. They live in memory only. */
#include <gnutls/gnutls.h>
#include <gnutls/x509.h>
#include <time.h>

#include "base/log.h"
#include "base/random.h"
#include "net/tls_private.h"

enum { DAY_S = 24 * 60 * 60, LIFE_DAYS = 3650 };

static int add_name(gnutls_x509_crt_t cert, gnutls_x509_subject_alt_name_t type, td_str name) {
    return gnutls_x509_crt_set_subject_alt_name(cert, type, name.ptr, (unsigned)name.len,
                                                GNUTLS_FSAN_APPEND);
}

static int certify(gnutls_x509_crt_t cert, gnutls_x509_privkey_t key) {
    static const char loopback4[4] = {127, 0, 0, 1}, loopback6[16] = {[15] = 1};
    unsigned char serial[16];
    td_random_bytes(serial, sizeof serial);
    serial[0] = 1; /* positive, and of its full length */
    time_t now = time(NULL);
    int status = gnutls_x509_crt_set_version(cert, 3);
    if (status >= 0) status = gnutls_x509_crt_set_serial(cert, serial, sizeof serial);
    if (status >= 0) status = gnutls_x509_crt_set_dn(cert, "CN=localhost", NULL);
    if (status >= 0) status = gnutls_x509_crt_set_activation_time(cert, now - DAY_S);
    if (status >= 0)
        status = gnutls_x509_crt_set_expiration_time(cert, now + (time_t)LIFE_DAYS * DAY_S);
    if (status >= 0) status = add_name(cert, GNUTLS_SAN_DNSNAME, TD_STR("localhost"));
    if (status >= 0) status = add_name(cert, GNUTLS_SAN_IPADDRESS, (td_str){loopback4, 4});
    if (status >= 0) status = add_name(cert, GNUTLS_SAN_IPADDRESS, (td_str){loopback6, 16});
    if (status >= 0) status = gnutls_x509_crt_set_key(cert, key);
    return status < 0 ? status : gnutls_x509_crt_sign2(cert, cert, key, GNUTLS_DIG_SHA256, 0);
}

static int announce(gnutls_x509_crt_t cert) {
    unsigned char digest[32];
    size_t bytes = sizeof digest;
    int status = gnutls_x509_crt_get_fingerprint(cert, GNUTLS_DIG_SHA256, digest, &bytes);
    if (status < 0) return status;
    td_buf hex = {0};
    for (size_t i = 0; i < bytes; i++) td_buf_printf(&hex, "%02x", digest[i]);
    td_log(TD_WARN,
           "TLS uses a self-signed certificate, new at each start, which clients will not trust. "
           "Set private_key_file and certificate_file, or keystore. Its SHA-256 is %s",
           td_buf_cstr(&hex));
    td_buf_fini(&hex);
    return status;
}

bool td_tls_self_sign(td_tls_identity *id, td_error *err) {
    gnutls_x509_privkey_t key = NULL;
    gnutls_x509_crt_t cert = NULL;
    int status = gnutls_x509_privkey_init(&key);
    if (status >= 0) status = gnutls_x509_crt_init(&cert);
    if (status >= 0)
        status = gnutls_x509_privkey_generate(key, GNUTLS_PK_ECDSA,
                                              GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), 0);
    if (status >= 0) status = certify(cert, key);
    if (status >= 0) status = td_tls_export(id, key, &cert, 1);
    if (status >= 0) status = announce(cert);
    gnutls_x509_crt_deinit(cert);
    gnutls_x509_privkey_deinit(key);
    return status >= 0 || td_fail(err, TD_INTERNAL, "cannot make a self-signed certificate: %s",
                                  gnutls_strerror(status));
}
