/*
 * Parking: how a system call waits without blocking the sentry. Where Linux would sleep in
 * wait_event_interruptible(), a handler names what it waits for and returns a restart code. It is run again
 * from the top at each wake-up, and keeps what it must in `task->state`. Its waits are dropped before each
 * run.
 *
 * The code says what a signal does to the call: -ERESTARTSYS honours SA_RESTART, -ERESTARTNOHAND gives EINTR
 * after any signal handler, and CALL_UNINTERRUPTIBLE keeps signals pending. Either of the first two, with
 * nothing to wait for, interrupts the call at once.
 */
#pragma once

#include "sentry/kernel/task.h"

#define CALL_UNINTERRUPTIBLE (-600)
/* The handler has continued or redirected the thread, or started an exec. */
#define CALL_PASSED_ON (-601)

static inline bool call_is_waiting(long result)
{
    return result == -ERESTARTSYS || result == -ERESTARTNOINTR || result == -ERESTARTNOHAND;
}

/* Return `restart_code`, or -ENOMEM. The wait for a file keeps it open. */
long task_wait(struct task *task, struct wait_queue *queue, uint32_t events, long restart_code);
long task_wait_file(struct task *task, struct file *file, uint32_t events, long restart_code);

/*
 * Sets the call's deadline `timeout` nanoseconds from now, unless an earlier run has set it. Returns the time
 * left, zero once it has passed. A parked call is woken at its deadline; TIME_NEVER is a wait without end.
 */
int64_t task_deadline(struct task *task, int64_t timeout);
/* Has the parked call run again after `delay`, for a condition that no queue announces. */
void task_retry_after(struct task *task, int64_t delay);

/*
 * Has the host run the call, or with `instead` another one in its place. Returns CALL_PASSED_ON.
 *
 * A handler that has set `conclude` keeps its state meanwhile. The host's call is cut short at the deadline,
 * and `conclude` may return -ERESTARTNOHAND to have the handler run again unless a signal handler does.
 */
long task_pass_on(struct task *task, const struct call *instead);
