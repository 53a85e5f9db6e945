/*
 * The table of processes, for the code that creates and ends them; task.h has the structures and the lookups.
 * Linux: kernel/pid.c and kernel/exit.c.
 */
#pragma once

#include "sentry/kernel/task.h"

/*
 * A process without tasks that inherits from `creator`, or with `creator` NULL the first. NULL without
 * memory.
 */
struct process *process_create(struct process *creator, pid_t pid, pid_t host_pid);
void process_set_parent(struct process *process, struct process *parent, pid_t parent_tid);
/* Makes a zombie of a process whose last task has exited. */
void process_exit(struct process *process);
/*
 * Drops the record of a zombie with this id, which the host has reused and so must have reaped. Also drops a
 * few other reaped zombies.
 */
void process_free_id(pid_t pid);
