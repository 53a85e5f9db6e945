/*
 * The fast path, as the platform calls it. sentry/fastpath implements this interface, and docs/performance.md
 * describes the whole.
 *
 * Once a thread has made many calls it gets a slot (sentry/stub/slot.h), and the busiest call instructions of
 * its program are rewritten to jump into the stub. The guest's side is not trusted: a call from a slot runs
 * the same handler as any other, on a copy of its arguments, and only if the call table gives it a shape
 * (protocol/slot_shape.h).
 */
#pragma once

#include "sentry/platform/thread.h"

/*
 * At clone, and at exec or exit. If the sentry lacks memory for a child's record, the child has no fast path.
 */
void fast_inherit(struct thread *child, const struct thread *parent, bool shares_memory);
void fast_release(struct thread *thread);

/*
 * Sees each call that the filter has sent, and makes `call` look as if no site were rewritten. `arrival` is
 * THREAD_NOTIFIED or THREAD_STOPPED. Returns true if that has dealt with it.
 */
bool fast_take_call(struct thread *thread, struct call *call, enum thread_state arrival);
/* For any other call that the sentry finds at a stop: only makes it look so. */
void fast_stopped(struct thread *thread, struct call *call);

/* Puts the call's result into the slot. Does nothing if the call did not come through one. */
void fast_answer(struct thread *thread, long result);
/*
 * Takes back a THREAD_POLLED call that has done nothing and needs its notification. If a signal comes first,
 * the call counts as not begun.
 */
void fast_withdraw(struct thread *thread);
/*
 * Lets a THREAD_POLLED thread wait for its parked call in the stub, where it yields its processor for a
 * moment and then notifies. Returns false if that would not pay.
 */
bool fast_wait(struct thread *thread);
bool fast_is_waiting(const struct thread *thread);
/*
 * The call is about to wait. Other threads may change, protect or unmap its buffers meanwhile, so the rest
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

/*
 * At a stop between instructions, of a thread that has become watched: takes it out of the stub, and takes
 * its slot away. With `restore_code`, does thread_restore_code() too.
 */
void fast_leave(struct thread *thread, bool restore_code);
/* How many of these bytes come before the first in a slot or a region of trampolines. */
size_t fast_program_bytes(const struct thread *thread, struct guest_range range);

/* Does the thread's slot say that its latest call came from another processor than `processor`? */
bool fast_called_from_elsewhere(const struct thread *thread, int processor);

/* The event loop's idle callback: serves slots, and returns whether the sentry is to stay awake for more. */
bool poller_turn(void);
/* Before a reply: should the thread wake up elsewhere, and leave the sentry its processor? */
bool poller_wants_processor(void);
