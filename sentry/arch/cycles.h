/* The time stamp counter, by which the stub limits its spinning. No result of a call depends on it. */
#pragma once

#include "sentry/arch/machine.h"

/*
 * Compares the counter with the clock, and never waits. The rate is known from the second call on, and is
 * final after a call that comes a millisecond or more after the first.
 */
void cycles_calibrate(void);
/* The cycles in `duration` nanoseconds, which are at most a second. */
uint64_t cycles_in(int64_t duration);
