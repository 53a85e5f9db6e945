/*
 * Holding every guest, for a pause or to change their mappings. A thread that waits for the reply to a
 * notification cannot be frozen, so its call is interrupted as for a stop, and starts again with its deadline
 * and progress on the release.
 */
#pragma once

#include "base/macros.h"

/* Starts a pause. The `all_held` callback follows from the event loop, unless hold_end() comes first. */
void hold_begin(void);
void hold_end(void);

/*
 * Holds the guests from now until `work` has run, which it does from the loop once each thread is held or can
 * run nothing. It replaces work that is still waiting. During a pause it waits for the pause's end.
 */
void hold_while(void (*work)(void));
