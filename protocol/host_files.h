/* The files of the host's /proc that the sentry uses, and how it asks the broker for one of a task's. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

enum host_system_file {
    HOST_CPUINFO,
    HOST_MEMINFO,
    HOST_STAT,
    HOST_VMSTAT,
    HOST_LOADAVG,
    HOST_SYSTEM_FILES,
};

/* Where the runtime opens each system file, before the sentry is confined. */
extern const char *const host_system_paths[HOST_SYSTEM_FILES];

/* The number after "`key`:" at the start of a line, or 0. */
uint64_t host_text_field(const char *text, const char *key, int base);

enum host_task_file {
    HOST_TASK_STAT,
    HOST_TASK_STATM,
    HOST_TASK_STATUS,
    HOST_TASK_MAPS,
    HOST_TASK_SMAPS,
    HOST_TASK_SMAPS_ROLLUP,
    HOST_TASK_SCHEDSTAT,
    HOST_TASK_OOM_SCORE,
    HOST_TASK_OOM_SCORE_ADJ,
    HOST_TASK_FILES,
};

/*
 * The process is the F_SETOWN owner of the sentry's end of the socket, since Linux translates an owner's pid
 * for whoever reads it. The reply is an int: 0 with the file attached, or -errno.
 */
struct task_file_request {
    int32_t tid; /* in the guests' pid namespace, or 0 for the whole process */
    uint32_t file;
};

/*
 * Opens for reading a file of the whole process or, if `tid` is not 0, of one thread. Returns it or -errno.
 */
int task_file_open(int procfs, pid_t pid, pid_t tid, enum host_task_file file);
