/*
 * What a tracer's wait finds among its tracees. Its children are still the host's to report, so a wait has to
 * look in both places (sentry/syscalls/wait.c). Linux: wait_consider_task() in kernel/exit.c.
 */
#pragma once

#include <sys/wait.h>

#include "sentry/kernel/ptrace/tracee.h"

struct wait_request {
    idtype_t kind; /* P_ALL, P_PID or P_PGID */
    pid_t id;
    int options; /* as for waitid */
};

/* The tracee whose news the wait is to report, or NULL. */
struct tracee *ptrace_find_news(const struct task *waiter, const struct wait_request *request);
/* Can any tracee satisfy the wait later? */
bool ptrace_may_have_news(const struct task *waiter, const struct wait_request *request);
/* Can the host, which reports those of the waiter's children that it does not trace? */
bool ptrace_host_may_have_news(const struct task *waiter, const struct wait_request *request);
/* Whether it is a process that its tracer has to reap on the host as well. */
bool tracee_is_child_of_tracer(const struct tracee *tracee);
/* The tracer has the news. This frees a tracee that has exited. */
void tracee_collect(struct tracee *tracee);

/* Has the waits of the process's threads look again. */
void ptrace_wake_waiters(struct process *process);
