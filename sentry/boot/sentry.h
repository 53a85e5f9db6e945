/*
 * The sentry's start-up and its event loop, which runs until pid 1 has exited or the broker has gone. Linux:
 * start_kernel().
 */
#pragma once

#include "protocol/plan.h"
#include "protocol/sentry_messages.h"

/*
 * Call once it is confined. It installs the plan's filter before it reads anything of a guest's. Returns an
 * exit status.
 */
int sentry_run(const struct sentry_plan *plan);
