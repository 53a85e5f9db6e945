/*
 * The life cycle of a system call: running its handler, parking the call if it has to wait (park.h), running
 * the handler again, and replying. One event loop serves all tasks, so no handler blocks. Linux's
 * counterparts are do_syscall_64() and the restarting of calls in its signal code.
 */
#pragma once

#include "sentry/kernel/park.h"

void call_init_task(struct task *task);

/* These implement the `call`, `returned`, `woken` and `interrupted` members of struct platform_callbacks. */
void call_arrived(struct task *task, bool again);
long call_returned(struct task *task, long result);
long call_woken(struct task *task);
bool call_interrupted(struct task *task, int signal, long *result);

/* Runs a parked call again soon. Harmless otherwise. */
void call_wake(struct task *task);
/* Takes the task out of a parked call's killable wait at once, if a signal could. The call then restarts. */
void call_interrupt(struct task *task);
/* Forgets the task's call without answering it. */
void call_abandon(struct task *task);
