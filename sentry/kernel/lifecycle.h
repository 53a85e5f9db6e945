/*
 * Creating and ending tasks. The host does the clone or the exit, and these functions update the sentry's
 * records to match. Linux: kernel/fork.c and kernel/exit.c.
 */
#pragma once

#include "sentry/kernel/task.h"

/*
 * A task without a parent, which leads a session; with `pid` 1 it is `kernel.init`. It takes copies of
 * `creds`, `fs` and `limits`. The caller gives it to the platform. NULL without memory.
 */
struct task *task_create_parentless(pid_t pid, pid_t host_pid, const struct creds *creds,
                                    const struct fs_context *fs, const struct rlimit limits[RLIM_NLIMITS]);

/* May the task make another? Returns 0 or -EAGAIN. */
int task_check_clone(const struct task *task);
/* The host has cloned `parent` with these CLONE_ flags. NULL without memory. */
struct task *task_create_child(struct task *parent, uint64_t flags, pid_t tid, pid_t host_tid);

/* Frees the task, and makes its process a zombie if it was the last. */
void task_exit(struct task *task, int wait_status);

/* The only task left in its process takes the process's id, as it does in an exec. */
void task_become_leader(struct task *task);

/* Records a setsid() that the host has carried out. Returns 0 or -ENOMEM. */
int process_start_session(struct process *process);
