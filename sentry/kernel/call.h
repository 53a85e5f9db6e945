/* The life of a call: running its handler, parking it, running it again, and ending it. */
#pragma once

#include "sentry/kernel/park.h"

void call_init_task(struct task *task);

/* The platform's hooks of the same names. */
void call_arrived(struct task *task, bool again);
long call_returned(struct task *task, long result);
long call_woken(struct task *task);
bool call_interrupted(struct task *task, int signal, long *result);

/* Runs a parked call again soon. Harmless otherwise. */
void call_wake(struct task *task);
/* Forgets the task's call without answering it. */
void call_abandon(struct task *task);
