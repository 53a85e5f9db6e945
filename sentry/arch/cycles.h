/*
 * The processor's cycle counter (Linux's get_cycles()), read with cycles_read(). The stub cannot ask for the
 * time, so the sentry gives it its spinning limits in cycles. No result of a call depends on the counter.
 */
#pragma once

#include "sentry/arch/machine.h"

/*
 * Compares the counter with the clock, and never waits. The rate is known from the second call on, and is
 * final after a call that comes a millisecond or more after the first.
 */
void cycles_calibrate(void);
/* The cycles in `duration` nanoseconds, which are at most a second. */
uint64_t cycles_in(int64_t duration);
