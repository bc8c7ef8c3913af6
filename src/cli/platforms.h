/* SageMaker, KServe and Vertex AI. A platform only fills in settings, and logs each: no other code
 * asks which one it is. None ever switches keys off. */
#pragma once

#include "cli/cli.h"

/* Before the properties are read. KServe's folder for TorchServe, given as the model, becomes the
 * store and the properties file that it holds. */
void td_platform_adopt_folder(td_invocation *in);
/* After all other sources. */
bool td_platform_fill(td_invocation *in, td_error *err);
/* In the server's own process, before it has any child: lets SageMaker's launcher find it.
 * Overwrites the process's arguments after the first, which `argv` must be. */
void td_platform_show_server(const td_settings *s, int argc, char **argv);
