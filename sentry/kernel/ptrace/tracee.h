/*
 * ptrace between guests. To the host the sentry is every guest's only tracer, so a guest's tracing is the
 * sentry's record of it: a `tracee`. The platform reports the thread's traps (sentry/platform/watch.h), and
 * this module turns those that the tracer has asked for into ptrace stops, for wait.h to report. Linux:
 * kernel/ptrace.c, and ptrace_stop() in kernel/signal.c.
 *
 * The tracer's process owns a tracee, which outlives its task until the tracer has waited for that.
 */
#pragma once

#include <sys/ptrace.h>

#include "sentry/kernel/task.h"
#include "sentry/platform/watch.h"

/* While this many exits have not been waited for, no further task becomes traced. */
#define MAX_EXITED_TRACEES 4096

/* Which calls stop a tracee. */
enum traced_calls {
    CALLS_UNSEEN,
    CALLS_STOP,     /* PTRACE_SYSCALL */
    CALLS_EMULATED, /* PTRACE_SYSEMU: they stop at their entry, and are not run */
};

struct tracee {
    struct task *task; /* NULL once it has exited */
    struct process *process;
    struct task *tracer;
    struct list link; /* in the `tracees` of the tracer's process, in the order of their latest news */
    pid_t tid;
    uid_t uid;
    bool seized;
    bool privileged; /* whoever began the tracing had CAP_SYS_PTRACE */
    unsigned options;
    enum traced_calls calls;

    bool stopped;     /* in a ptrace stop */
    bool has_news;    /* `status` is yet to be waited for */
    int status;       /* a wait status */
    enum trap trap;   /* of the stop */
    siginfo_t info;   /* for PTRACE_GETSIGINFO; `si_signo` is 0 if the stop has none */
    uint64_t message; /* for PTRACE_GETEVENTMSG */
    int clone_event;  /* that its present clone is to report, with `new_child`; or 0 */
    pid_t new_child;
};

/* These return 0 or -errno. */
int ptrace_check_options(uint64_t options);
/* Gives -EAGAIN while the task is in an exec, whose credentials have been worked out for no tracer. */
int ptrace_attach(struct task *tracer, struct task *task, bool seize, unsigned options);
int ptrace_trace_me(struct task *task);
/* May the task make a child, which may be traced from its start? */
int ptrace_check_clone(const struct task *task);

/* For a stopped tracee. `signal` may be 0. */
void tracee_resume(struct tracee *tracee, enum traced_calls calls, bool step, int signal);
void tracee_listen(struct tracee *tracee);
void tracee_interrupt(struct tracee *tracee);
/* Frees the tracee, and lets its task run on. */
void tracee_detach(struct tracee *tracee, int signal);

/* Whether a tracer without CAP_SYS_PTRACE would gain from a set-id exec of the task's. */
bool ptrace_forbids_privileges(const struct task *task);
/* Call while the task is still in its process. It may be a tracer, a tracee or neither. */
void ptrace_task_exited(struct task *task, int wait_status);

/* The members of struct watch_callbacks. */
bool ptrace_trapped(struct task *task, enum trap trap, long value, const siginfo_t *info);
void ptrace_cloned(struct task *parent, struct task *child);
