/* A native worker's life: load the model that the server names, then answer its batches. */
#pragma once

#include "wire/gate.h"

/* Returns the process's exit status: 0 once the server has closed the socket. */
int td_worker_serve(int socket_fd, td_gate *gate);
