#include "protocol/task_files.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/fd.h"

static const char *const names[HOST_TASK_FILES] = {
    [HOST_TASK_STAT] = "stat",
    [HOST_TASK_STATM] = "statm",
    [HOST_TASK_STATUS] = "status",
    [HOST_TASK_MAPS] = "maps",
    [HOST_TASK_SMAPS] = "smaps",
    [HOST_TASK_SMAPS_ROLLUP] = "smaps_rollup",
    [HOST_TASK_SCHEDSTAT] = "schedstat",
    [HOST_TASK_OOM_SCORE] = "oom_score",
    [HOST_TASK_OOM_SCORE_ADJ] = "oom_score_adj",
};

int task_file_open(int procfs, pid_t pid, pid_t tid, enum host_task_file file)
{
    char path[64];
    if (tid)
        snprintf(path, sizeof(path), "%d/task/%d/%s", pid, tid, names[file]);
    else
        snprintf(path, sizeof(path), "%d/%s", pid, names[file]);
    return fd_result(openat(procfs, path, O_RDONLY | O_CLOEXEC));
}
