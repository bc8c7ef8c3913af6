/* Platforms hand over a folder, even where the model is one archive. Blocks; any thread may call.
 */
#pragma once

/* A new string: the path of the only .mar in a folder that has neither a manifest nor a Python
 * file, and so is no model itself. Otherwise NULL. */
char *td_lone_archive(const char *dir);
