/* Keeps the secrets in settings from child processes, and from what is shown or stored. */
#pragma once

#include "config/settings.h"

/* Removes from the environment each variable that gives a secret setting its value, and blanks its
 * text, which /proc would still show. Call it before any thread starts. */
void td_secrets_leave_environment(const td_settings *s);
/* A new string: the setting's text, without the passwords and queries of its URLs. */
char *td_setting_public_text(const td_settings *s, td_setting id);
