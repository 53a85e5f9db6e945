/*
 * Signals. The host queues and delivers them, but a thread whose call is parked does not notice one by
 * itself. So, after any signal is queued, the sentry must notify its target, which interrupts the call of the
 * thread that should take it. Linux: complete_signal() and signal_wake_up() in kernel/signal.c.
 */
#pragma once

#include <linux/seccomp.h>

#include "sentry/kernel/task.h"

#define SIGNAL_MAX 64
#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))

/* Send a signal as the kernel does (SI_KERNEL), with no permission check, and notify. */
void signal_send(struct process *process, int signal);
void signal_send_group(pid_t group, int signal);
/* As from a process outside the guests' pid namespace, which even pid 1 is not spared. `process` may be NULL.
 */
void signal_send_from_outside(struct process *process, int signal);
/* As signal_send(), to one thread. Returns 0 or -errno. */
int signal_send_to_task(struct task *task, int signal);
/* As if the task had sent it to itself, which is how SIGPIPE looks. */
void signal_raise(struct task *task, int signal);
/*
 * Queues `info`, whose code is negative, to `task` or, if that is NULL, to the process. Returns 0 or -errno.
 */
int signal_queue(struct process *process, struct task *task, const siginfo_t *info);

/* Queues the signal of mq_notify, for a message that `sender` has sent. */
void signal_announce_message(struct process *process, int signal, union sigval value,
                             const struct task *sender);

/* The SIGSYS of a seccomp filter that has refused this call. `reason` is its SECCOMP_RET_DATA. */
siginfo_t signal_describe_trap(const struct seccomp_data *call, int reason);
/* Queues that signal, unless no handler would take it. */
bool signal_trap_call(struct task *task, const struct seccomp_data *call, int reason);

/* Sends `parent` a SIGCHLD about a thread that the host does not know as its child. */
void signal_child_changed(struct process *parent, pid_t tid, int code, int status);

/* A signal has been queued to the process, or to this thread alone. */
void signal_notify(struct process *process);
void signal_notify_task(struct task *task);

/* Woken whenever any target is notified. */
extern struct wait_queue signal_activity;

/* Is there a signal, or a group stop, that this thread and no other should leave its call for? */
bool signal_is_due(const struct task *task);

/* Would Linux drop this signal when it is sent? The host queues it all the same, since guests are traced. */
bool signal_is_ignored(const struct task *task, int signal);

/* Turns what the host says of a signal that the task is taking into what Linux would have said. */
void signal_correct_info(struct task *task, siginfo_t *info);
/* The same for a signal that stays queued. */
void signal_correct_queued_info(struct task *task, siginfo_t *info);
/* The platform's `signalled` callback. */
bool signal_prepare_delivery(struct task *task, siginfo_t *info);
/* The platform's `job_changed` callback. */
void signal_note_job_change(struct task *task, bool stopped);

/*
 * Pid 1 cannot be stopped or killed from inside. Tracing defeats that rule of the host's, so it is kept here.
 */
bool signal_spares_init(const struct process *process, int signal);
/* Ends pid 1 for a fault, which the host would not do. */
void signal_kill_init(int signal);
/* The permission check of kill(2): its comparison of user ids alone, and the whole check. */
bool signal_ids_match(const struct ids *sender, const struct ids *target);
bool signal_is_permitted(const struct task *sender, const struct process *target, int signal);
