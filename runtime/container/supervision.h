/* What an attached command does while its container runs: it passes signals on, and ends the output. */
#pragma once

#include "runtime/container/container.h"

/*
 * Turns base/loop until the broker has exited. With `is_job`, SIGTSTP suspends the guests and this process
 * instead of being passed on. Returns the exit status, or -errno if the broker was lost.
 */
int supervision_run(struct container *container, bool is_job, struct error *error);
