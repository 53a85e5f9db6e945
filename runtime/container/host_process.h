/* Processes of the host. Most are not our children, so their pids may be used again. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

/* Zeroed, it names none. */
struct host_process {
    pid_t pid;
    uint64_t started; /* in clock ticks since boot */
};

/* The process that has this pid now, or none. */
struct host_process host_process_find(pid_t pid);

/* A pidfd, or -errno. It is -ESRCH once the process has ended, reaped or not. */
int host_process_open(struct host_process process);
bool host_process_is_alive(struct host_process process);

/* Appends the pid_t of the process and of its descendants. Returns 0 or -errno. */
int host_process_list_family(struct host_process process, struct buffer *pids);

/* Runs a program from the PATH, and appends what it writes to its `fd`. Returns its wait status or -errno. */
int host_process_capture(char **arguments, int fd, struct buffer *output);

/* Replaces the file at once with the digits of `pid`. Harmless without a `path`. Returns 0 or -errno. */
struct error;
int host_process_write_pid_file(const char *path, pid_t pid, struct error *error);
