/*
 * Draining: delivering what guests sent before they exited. On Linux the kernel does that after the process
 * has gone. For the packet link and for host Unix sockets the bytes are in the sentry, so the sentry delays
 * its own exit until they are delivered.
 */
#pragma once

#include "base/macros.h"

/* Call between iterations of the event loop once the guests are gone. False while data is undelivered. */
bool drain_is_over(void);
/* Limits the drain to `duration` from now. May be called before the guests are gone. */
void drain_limit(int64_t duration);
/* Resets the remaining connections. Returns how many bytes have been dropped since the guests exited. */
uint64_t drain_finish(void);

/* The packet link reports that it has dropped `total` bytes of closed connections since it started. */
void drain_note_abandoned(uint64_t total);
