#include "catch.h"

#include <cstdio>
#include <exception>
#include <new>

lcpp_outcome lcpp_catch(void (*call)(void *), void *data, char *what, size_t room) {
    try {
        call(data);
        return LCPP_RETURNED;
    } catch (const std::bad_alloc &) {
        return LCPP_RAN_OUT_OF_MEMORY;
    } catch (const std::exception &error) {
        std::snprintf(what, room, "%s", error.what());
        return LCPP_THREW;
    }
}
