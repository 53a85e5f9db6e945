#include "protocol/host_files.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

const char *const host_system_paths[HOST_SYSTEM_FILES] = {
    [HOST_CPUINFO] = "/proc/cpuinfo", [HOST_MEMINFO] = "/proc/meminfo", [HOST_STAT] = "/proc/stat",
    [HOST_VMSTAT] = "/proc/vmstat",   [HOST_LOADAVG] = "/proc/loadavg",
};

uint64_t host_text_field(const char *text, const char *key, int base)
{
    size_t length = strlen(key);
    for (const char *at = text; (at = strstr(at, key)); at += length)
        if ((at == text || at[-1] == '\n') && at[length] == ':')
            return strtoull(at + length + 1, NULL, base);
    return 0;
}
