/* The routes of workflows. Private to this folder. */
#pragma once

#include "api/routes.h"
