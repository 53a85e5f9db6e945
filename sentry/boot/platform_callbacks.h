/* Joins the platform to the kernel and to the table of calls. */
#pragma once

#include "sentry/boot/sentry.h"

struct platform_options platform_options_for(const struct sentry_options *options, bool tracing);

/* Returns 0 or -errno. */
int platform_callbacks_install(const struct sentry_setup *setup);
