/*
 * A task's personality(2). The host places a new program's stack, heap and mappings, so it is told of
 * ADDR_NO_RANDOMIZE, by an injected call. It never sees another flag.
 */
#pragma once

#include "sentry/kernel/task.h"

/* The task is in a call of its own, where thread_inject() may be used. Returns 0 or as that does. */
long personality_set(struct task *task, unsigned personality);
