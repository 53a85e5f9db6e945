/*
 * All that the kernel asks of the layers above it, whose headers it may not include: the system call table,
 * the tracing of --strace, and the channel to the broker. sentry/boot installs the table once, before any
 * task exists.
 */
#pragma once

struct task;

struct kernel_callbacks {
    /* Runs the handler of the task's current call. Returns its result, or one of the codes in park.h. */
    long (*run_call)(struct task *task);
    /* For tracing; may be NULL. A call that the host runs is passed on first, and may never finish. */
    void (*call_passed_on)(struct task *task);
    void (*call_finished)(struct task *task, long result);

    /* An exec whose plan has `reports_end` set has loaded its program, or never will. */
    void (*exec_ended)(void);
    /* After hold_begin(): no guest runs, and all can be frozen. */
    void (*all_held)(void);
};

extern const struct kernel_callbacks *const kernel_callbacks;

void kernel_callbacks_install(const struct kernel_callbacks *callbacks);
