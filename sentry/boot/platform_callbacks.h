/*
 * Installs the tables through which the platform and the VFS call the layers above them. sentry.c installs
 * the kernel's, which needs the channel to the broker.
 */
#pragma once

#include "protocol/plan.h"

/* Returns 0 or -errno. */
int platform_callbacks_install(const struct sentry_plan *plan);
