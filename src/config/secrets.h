/* Keeps the secret settings from child processes. */
#pragma once

#include "config/settings.h"

/* Removes from the environment each variable that gives a secret setting its value, and blanks its
 * text, which /proc would still show. Call it before any thread starts. */
void td_secrets_leave_environment(const td_settings *s);
