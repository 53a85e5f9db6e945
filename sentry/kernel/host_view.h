/*
 * Reads what only the host kernel knows, from a fixed list of files of its /proc. The per-task files come
 * from a procfs of the guests' pid namespace, or from the broker where Linux allows no such mount. Pids, ids,
 * names and paths in them are the host's, and must be rewritten before a guest sees them.
 */
#pragma once

#include "protocol/host_files.h"
#include "sentry/kernel/task.h"

/*
 * Keeps the descriptors. `guest_procfs` is a procfs, or the broker's socket for a `struct task_file_request`.
 */
void host_view_init(int guest_procfs, const int system_files[HOST_SYSTEM_FILES]);

/* Append a file of the whole process or, if `tid` is not 0, of one thread. Return 0 or -errno. */
int host_read_task_file(pid_t pid, pid_t tid, enum host_task_file file, struct buffer *out);
int host_read_system_file(enum host_system_file file, struct buffer *out);

/* Field numbers in a stat file, as proc(5) counts them. */
#define STAT_FIELD_USER_TIME 14
#define STAT_FIELD_PROCESSOR 39

/* Reads `count` numbers from field `first` on; zeroes if the task has gone. */
void host_read_stat_fields(pid_t pid, pid_t tid, int first, uint64_t *out, int count);

/* The nanoseconds that a thread has run; zero if it has gone. */
int64_t host_read_cpu_time(pid_t pid, pid_t tid);

struct signal_sets {
    uint64_t pending, shared_pending; /* the thread's own, and its process's */
    uint64_t blocked, ignored, caught;
};

/* A thread that has exited blocks everything. */
struct signal_sets host_read_signals(const struct task *task);

/*
 * Sets oom_score_adj, on the host too. A guest cannot go below its first value, so that the OOM killer never
 * prefers the sentry.
 */
int host_set_oom_score_adjustment(struct process *process, int value);
