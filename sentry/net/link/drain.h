/*
 * Delivering what guests sent before they ended. Linux does that after a process has gone. Here the bytes are
 * in the sentry, for the packet link and for host Unix sockets, so the sentry has to stay for them.
 */
#pragma once

#include "base/macros.h"

/* Call between turns of base/loop, once the guests are gone. False while there is something to wait for. */
bool drain_is_over(void);
/* From now on the wait lasts at most this long. It may come before the guests are gone. */
void drain_limit(int64_t duration);
/* Resets what is left. Returns how many bytes have been dropped since the guests ended. */
uint64_t drain_finish(void);

/* For the packet link: `total` bytes of closed connections have been dropped since its start. */
void drain_note_abandoned(uint64_t total);
