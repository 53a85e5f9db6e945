/*
 * Held threads: those that platform_hold() keeps at a ptrace stop, as Linux's freezer would. The sentry can
 * inject calls into one, though it is in no call of its own.
 */
#pragma once

#include "sentry/platform/thread.h"

/* Whether the thread is at the stop in which it waits for platform_release(), or for its tracer during a
 * hold. */
bool thread_is_held(const struct thread *thread);
/*
 * Whether the thread is suspended in vfork. It then runs nothing, and does not stop either, until its child
 * has executed a program or exited.
 */
bool thread_waits_for_vfork(const struct thread *thread);

/*
 * Calls `use`, which may call thread_inject() and thread_map() on the held thread. Afterwards the thread is
 * held as before, unless it has died. No other thread may be running, since this takes the next notification.
 */
void thread_use_held(struct thread *thread, void (*use)(struct thread *thread));
