/* The life of a call: running its handler, parking it, running it again, and ending it. */
#pragma once

#include "sentry/kernel/park.h"

/* What the table of calls supplies. */
struct dispatcher {
    long (*run)(struct task *task);
    /* For tracing; may be NULL. A call that the host runs is `passed_on` first, and may never finish. */
    void (*passed_on)(struct task *task);
    void (*finished)(struct task *task, long result);
};

void call_set_dispatcher(const struct dispatcher *dispatcher);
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
