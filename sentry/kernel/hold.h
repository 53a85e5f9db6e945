/*
 * Stopping all guest threads, for a pause or to change their mappings. Linux's counterparts are the freezer
 * and stop_machine().
 *
 * A thread that waits for the reply to a seccomp notification cannot be frozen. So its call is interrupted,
 * as for SIGSTOP, and restarts on release with its deadline and progress intact.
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

/*
 * Holds the guests from now until hold_release(), for one holder at a time. `stopped` is called from the loop
 * once none of them can run, unless the release comes first.
 */
void hold_acquire(void (*stopped)(void));
void hold_release(void);

/*
 * As hold_while(), but `work` runs during a pause too, and neither replaces the other's. It is for work that
 * only reads.
 */
void hold_briefly(void (*work)(void));
