/* The table of processes, for the code that creates and ends them. */
#pragma once

#include "sentry/kernel/task.h"

/* A process without tasks that inherits from `creator`, or with `creator` NULL the first. NULL without
 * memory. */
struct process *process_create(struct process *creator, pid_t pid, pid_t host_pid);
void process_set_parent(struct process *process, struct process *parent, pid_t parent_tid);
/* Its last task has gone. */
void process_exit(struct process *process);
/* The id is about to be used anew, so a zombie that had it has been reaped. Also tidies up after others. */
void process_free_id(pid_t pid);
