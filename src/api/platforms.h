/* The routes of platforms. Private to this folder. */
#pragma once

#include "api/routes.h"
