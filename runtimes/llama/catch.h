/* Some of llama.cpp's C functions let C++ exceptions out, which would abort the worker. */
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum { LCPP_RETURNED, LCPP_THREW, LCPP_RAN_OUT_OF_MEMORY } lcpp_outcome;

/* If `call` throws, `what` gets the exception's text. Only for calls that change no shared state.
 */
lcpp_outcome lcpp_catch(void (*call)(void *), void *data, char *what, size_t room);

#ifdef __cplusplus
}
#endif
