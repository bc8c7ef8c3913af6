/* Replaces start-up models whose files change. It polls, which works on any file system and across
 * an editor's rename. Loop thread only. */
#pragma once

#include "model/registry.h"

typedef struct td_reloader td_reloader;

td_reloader *td_reloader_new(td_registry *r);
/* Takes the first look at a model that was just added, before it has loaded. Accepts NULL. */
void td_reloader_note_model(td_reloader *reloader);
/* Once the registry has no work left. Accepts NULL. */
void td_reloader_free(td_reloader *reloader);
