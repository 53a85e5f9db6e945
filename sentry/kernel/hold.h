/*
 * Holding every guest, for a pause. A thread that waits for the reply to a notification cannot be frozen, so
 * its call is interrupted as for a stop, and starts again with its deadline and progress on the release.
 */
#pragma once

#include "base/macros.h"

/* Calls `held` from the loop once no guest runs and all can be frozen, unless the release comes first. */
void hold_begin(void (*held)(void));
void hold_end(void);
