/* Reading the key and certificates that the settings name. */
#include <gnutls/gnutls.h>
#include <gnutls/pkcs12.h>

#include "base/fs.h"
#include "net/tls_private.h"

static gnutls_datum_t datum_of(td_buf *b) {
    return (gnutls_datum_t){(unsigned char *)td_buf_cstr(b), (unsigned)b->len};
}

static int take_datum(td_buf *to, gnutls_datum_t *from, int status) {
    if (status < 0) return status;
    td_buf_add(to, from->data, from->size);
    gnutls_free(from->data);
    return status;
}

int td_tls_export(td_tls_identity *id, gnutls_x509_privkey_t key, const gnutls_x509_crt_t *chain,
                  unsigned length) {
    gnutls_datum_t pem;
    /* In the older form GnuTLS cannot read back an elliptic-curve key that came from a keystore. */
    int status = take_datum(
        &id->key, &pem,
        gnutls_x509_privkey_export2_pkcs8(key, GNUTLS_X509_FMT_PEM, NULL, GNUTLS_PKCS_PLAIN, &pem));
    for (unsigned i = 0; i < length && status >= 0; i++)
        status = take_datum(&id->chain, &pem,
                            gnutls_x509_crt_export2(chain[i], GNUTLS_X509_FMT_PEM, &pem));
    return status;
}

static int read_pkcs12(td_tls_identity *id, const gnutls_datum_t *file, const char *password) {
    gnutls_pkcs12_t store = NULL;
    gnutls_x509_privkey_t key = NULL;
    gnutls_x509_crt_t *chain = NULL;
    unsigned length = 0;
    int status = gnutls_pkcs12_init(&store);
    if (status >= 0) status = gnutls_pkcs12_import(store, file, GNUTLS_X509_FMT_DER, 0);
    if (status >= 0) status = gnutls_pkcs12_verify_mac(store, password);
    if (status >= 0)
        status = gnutls_pkcs12_simple_parse(store, password, &key, &chain, &length, NULL, NULL,
                                            NULL, GNUTLS_PKCS12_SP_INCLUDE_SELF_SIGNED);
    if (status >= 0) {
        status = td_tls_export(id, key, chain, length);
        for (unsigned i = 0; i < length; i++) gnutls_x509_crt_deinit(chain[i]);
        gnutls_free(chain);
        gnutls_x509_privkey_deinit(key);
    }
    gnutls_pkcs12_deinit(store);
    return status;
}

/* JKS or JCEKS, which only Java reads. */
static bool is_javas_own(const gnutls_datum_t *file) {
    return file->size >= 4 && (memcmp(file->data, "\xFE\xED\xFE\xED", 4) == 0 ||
                               memcmp(file->data, "\xCE\xCE\xCE\xCE", 4) == 0);
}

static bool read_keystore(td_tls_identity *id, const td_settings *s, td_error *err) {
    const char *path = td_text(s, TD_S_KEYSTORE);
    /* Java reads a PKCS12 file under either name, and keytool writes one whatever its suffix. */
    td_str type = td_str_trim(td_str_of(td_text(s, TD_S_KEYSTORE_TYPE)));
    if (!td_str_is_i(type, "PKCS12") && !td_str_is_i(type, "JKS"))
        return td_fail(err, TD_INVALID,
                       "keystore_type is %.*s, which only Java reads. Convert the keystore with "
                       "'keytool -importkeystore -deststoretype PKCS12', and remove that setting",
                       (int)type.len, type.ptr);
    if (!td_is_file(path)) return td_fail(err, TD_INVALID, "keystore: there is no file %s", path);
    gnutls_datum_t file = {0};
    int status = gnutls_load_file(path, &file);
    if (status >= 0) status = read_pkcs12(id, &file, td_text(s, TD_S_KEYSTORE_PASS));
    bool needs_java = status < 0 && is_javas_own(&file);
    gnutls_free(file.data);
    if (needs_java)
        return td_fail(err, TD_INVALID,
                       "%s is in Java's own keystore format. Convert it with 'keytool "
                       "-importkeystore -srckeystore %s -destkeystore keystore.p12 -deststoretype "
                       "PKCS12', and set keystore=keystore.p12",
                       path, path);
    if (status == GNUTLS_E_MAC_VERIFY_FAILED)
        return td_fail(err, TD_INVALID, "keystore_pass is not the password of %s", path);
    return status >= 0 || td_fail(err, TD_INVALID, "cannot read %s as a PKCS12 keystore: %s", path,
                                  gnutls_strerror(status));
}

static bool make_credentials(td_tls_identity *id, td_error *err) {
    gnutls_datum_t chain = datum_of(&id->chain), key = datum_of(&id->key);
    int status = gnutls_certificate_allocate_credentials(&id->credentials);
    if (status < 0) return td_fail(err, TD_INTERNAL, "TLS: %s", gnutls_strerror(status));
    status =
        gnutls_certificate_set_x509_key_mem(id->credentials, &chain, &key, GNUTLS_X509_FMT_PEM);
    return status >= 0 ||
           td_fail(err, TD_INVALID,
                   "cannot use the TLS key with its certificate: %s Both must be PEM, "
                   "and the key must have no password",
                   gnutls_strerror(status));
}

static bool read_pair(td_tls_identity *id, const td_settings *s, td_error *err) {
    const char *key = td_text(s, TD_S_PRIVATE_KEY_FILE), *chain = td_text(s, TD_S_CERTIFICATE_FILE);
    if (*td_text(s, TD_S_KEYSTORE)) return read_keystore(id, s, err);
    if (!*key && !*chain) return td_tls_self_sign(id, err);
    if (!*key || !*chain)
        return td_fail(err, TD_INVALID,
                       "%s is not set: private_key_file and certificate_file go together",
                       *key ? "certificate_file" : "private_key_file");
    return td_read_text(key, &id->key, err) && td_read_text(chain, &id->chain, err);
}

bool td_tls_identity_load(td_tls_identity *id, const td_settings *settings, td_error *err) {
    return read_pair(id, settings, err) && make_credentials(id, err);
}

void td_tls_identity_fini(td_tls_identity *id) {
    if (id->key.ptr) gnutls_memset(id->key.ptr, 0, id->key.len);
    td_buf_fini(&id->key);
    td_buf_fini(&id->chain);
    if (id->credentials) gnutls_certificate_free_credentials(id->credentials);
}
