/*
 * The fast path, as the rest of the platform sees it. docs/performance.md has the model.
 *
 * Once a thread has made many calls it gets a slot (sentry/stub/slot.h), and the busiest `syscall`
 * instructions of its program are rewritten to jump into the stub. Nothing here is trusted: a call from a
 * slot runs the same handler as any other, on a copy of its arguments, and only if the table gives it a
 * shape.
 */
#pragma once

#include "sentry/platform/thread.h"

/* A thread's life. A child without memory for its record simply has no fast path. */
void fast_inherit(struct thread *child, const struct thread *parent, bool shares_memory);
void fast_release(struct thread *thread);

/*
 * Sees each notification before it becomes a call, and makes `call` look as if no site were rewritten.
 * Returns true if that has dealt with it.
 */
bool fast_notified(struct thread *thread, struct call *call);
/* The same for a call that arrives as a stop. */
void fast_stopped(struct thread *thread, struct call *call);

/* The call is over. Harmless if it did not come through a slot. */
void fast_answer(struct thread *thread, long result);
/* A THREAD_POLLED call has done nothing and needs its notification: to a signal it has not begun. */
void fast_withdraw(struct thread *thread);
/*
 * Lets a THREAD_POLLED thread wait for its parked call in the stub, where it yields its processor for a
 * moment and then rings. Returns false if that would not pay.
 */
bool fast_wait(struct thread *thread);
bool fast_is_waiting(const struct thread *thread);
/*
 * The call is about to sleep. Other threads may change, protect or unmap its buffers meanwhile, so the rest
 * of it uses the program's own memory.
 */
void fast_park(struct thread *thread);
/* Has a THREAD_POLLED thread come back with a notification. */
void fast_request_notification(struct thread *thread);

/* Does the copy through the call's windows if it can, and then sets `*moved`. */
bool fast_copy(struct thread *thread, enum guest_direction direction, struct iovec local,
               const struct guest_range *ranges, size_t count, ssize_t *moved);

/*
 * At the stop for a signal: makes the registers what they would be in the program's own code. Returns true if
 * the added code has caused the signal, which is to be discarded.
 */
bool fast_unwind(struct thread *thread, const siginfo_t *info);

/* Does its slot say that it last ran on another processor than this? */
bool fast_called_from_elsewhere(const struct thread *thread, int processor);

/* The loop's idler: serves slots, and returns whether the sentry is to stay awake for more. */
bool poller_turn(void);
/* Before a reply: should the thread wake up elsewhere, and leave the sentry its processor? */
bool poller_wants_processor(const struct thread *thread);
