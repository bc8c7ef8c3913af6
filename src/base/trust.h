/* Whom TLS clients trust. */
#pragma once

/* This machine's file of certificate authorities; or NULL. libcurl knows only the path of the
 * machine that built it, which for the copy in a wheel may be another distribution's. */
const char *td_system_ca_file(void);
/* The one that CURL_CA_BUNDLE or else SSL_CERT_FILE names; without them, the machine's. */
const char *td_chosen_ca_file(void);
