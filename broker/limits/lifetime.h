/*
 * How a lasting sandbox ends, having no command that could exit: because it is asked to, at a deadline that
 * its owner moves, or after --idle-timeout. --timeout, which ceilings.h keeps, is the latest of all.
 */
#pragma once

#include "broker/setup.h"

/* `timeout` is the first one for lifetime_set_timeout(), or 0. */
void lifetime_prepare(const struct sandbox_setup *setup, int64_t timeout);
void lifetime_start(void);

/* Whether this is a lasting sandbox. */
bool lifetime_is_lasting(void);

/*
 * Bracket whatever keeps the sandbox from being idle: a running step, an open channel, a connection through a
 * published port. They nest, and are harmless in other containers.
 */
void lifetime_activity_begin(void);
void lifetime_activity_end(void);

/* Ends the sandbox `timeout` from now, in place of what an earlier call said. TIME_NEVER cancels that. */
void lifetime_set_timeout(int64_t timeout);

/*
 * Acts on a signal that was sent to the sandbox as a whole, and returns true, if that is a lasting one.
 * SIGKILL ends it at once; SIGTERM and its kin do after the grace of --kill-after; others go to all guests.
 */
bool lifetime_signal(int signal);
