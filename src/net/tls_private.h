/* What the TLS files share. Private to this folder. */
#pragma once

#include <gnutls/x509.h>

#include "net/tls.h"

/* tls.c: writes both into `id`, as PEM. Returns GnuTLS's status. */
int td_tls_export(td_tls_identity *id, gnutls_x509_privkey_t key, const gnutls_x509_crt_t *chain,
                  unsigned length);
/* self_signed.c: warns in the log. */
bool td_tls_self_sign(td_tls_identity *id, td_error *err);
