/*
 * The deadline's backstop. The deadline is a timer of the event loop, and a compromised sentry can keep the
 * broker from its loop: by never finishing the creation, or by sending it a descriptor that is slow to close.
 * The watchdog is a signal, which kills the sandbox and interrupts whatever the broker is waiting for.
 */
#pragma once

#include <signal.h>

#include "base/error.h"

/* Linux never raises it. With a timeout, the broker does not pass it on to the workload. */
#define WATCHDOG_SIGNAL SIGSTKFLT

/*
 * Call before the sandbox is created, so that the creation is bounded too. Without a timeout nothing here
 * acts.
 */
int watchdog_prepare(uint64_t timeout, struct error *error);
/* Call when the deadline is set. */
void watchdog_start(void);
void watchdog_stop(void);

bool watchdog_has_fired(void);
