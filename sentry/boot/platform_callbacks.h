/* Joins the platform to the kernel and to the table of calls. */
#pragma once

#include "protocol/plan.h"

/* Returns 0 or -errno. */
int platform_callbacks_install(const struct sentry_plan *plan);
