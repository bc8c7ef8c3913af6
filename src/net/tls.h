/* The server's TLS key and certificate chain. */
#pragma once

#include <gnutls/gnutls.h>

#include "base/buf.h"
#include "config/settings.h"

/* GnuTLS's notation: its usual choices, but nothing older than TLS 1.2. */
#define TD_TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

/* All zeros is empty. */
typedef struct {
    td_buf key, chain; /* PEM, with a NUL after them: the HTTP library takes no length */
    gnutls_certificate_credentials_t credentials;
} td_tls_identity;

/* From `keystore`, or else the PEM files, and checked to belong together; with neither, made up
 * and self-signed. Call `fini` either way. */
bool td_tls_identity_load(td_tls_identity *id, const td_settings *settings, td_error *err);
void td_tls_identity_fini(td_tls_identity *id);
