#include "sentry/kernel/host_view.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "sentry/kernel/oom_score.h"

const char *const host_system_paths[HOST_SYSTEM_FILES] = {
    [HOST_CPUINFO] = "/proc/cpuinfo", [HOST_MEMINFO] = "/proc/meminfo", [HOST_STAT] = "/proc/stat",
    [HOST_VMSTAT] = "/proc/vmstat",   [HOST_LOADAVG] = "/proc/loadavg",
};

static const char *const task_file_names[] = {
    [HOST_TASK_STAT] = "stat",           [HOST_TASK_STATM] = "statm",
    [HOST_TASK_STATUS] = "status",       [HOST_TASK_MAPS] = "maps",
    [HOST_TASK_SMAPS] = "smaps",         [HOST_TASK_SMAPS_ROLLUP] = "smaps_rollup",
    [HOST_TASK_SCHEDSTAT] = "schedstat", [HOST_TASK_OOM_SCORE] = "oom_score",
};

static int procfs = -1;
static int system_fds[HOST_SYSTEM_FILES];

void host_view_init(int guest_procfs, const int system_files[HOST_SYSTEM_FILES])
{
    procfs = guest_procfs;
    memcpy(system_fds, system_files, sizeof(system_fds));
}

int host_read_task_file(pid_t pid, pid_t tid, enum host_task_file file, struct buffer *out)
{
    char path[64];
    if (tid)
        snprintf(path, sizeof(path), "%d/task/%d/%s", pid, tid, task_file_names[file]);
    else
        snprintf(path, sizeof(path), "%d/%s", pid, task_file_names[file]);
    AUTO_CLOSE int fd = openat(procfs, path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? fd_result(fd) : buffer_read_fd(out, fd);
}

int host_read_system_file(enum host_system_file file, struct buffer *out)
{
    return lseek(system_fds[file], 0, SEEK_SET) ? -errno : buffer_read_fd(out, system_fds[file]);
}

uint64_t host_text_field(const char *text, const char *key, int base)
{
    size_t length = strlen(key);
    for (const char *at = text; (at = strstr(at, key)); at += length)
        if ((at == text || at[-1] == '\n') && at[length] == ':')
            return strtoull(at + length + 1, NULL, base);
    return 0;
}

void host_read_stat_fields(pid_t pid, pid_t tid, int first, uint64_t *out, int count)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(PAGE_BYTES);
    host_read_task_file(pid, tid, HOST_TASK_STAT, &text);
    memset(out, 0, (size_t)count * sizeof(*out));
    /* The second field is a name in brackets, which may hold anything. */
    const char *at = strrchr(buffer_text(&text), ')');
    for (int field = 3; at && field < first + count && (at = strchr(at + 1, ' ')); field++)
        if (field >= first)
            out[field - first] = strtoull(at, NULL, 10);
}

struct signal_sets host_read_signals(const struct task *task)
{
    /* Not into a buffer: signals must keep working when the sentry's memory has run out. */
    char path[32], status[8 * KIB];
    snprintf(path, sizeof(path), "%d/status", task->tid);
    if (fd_read_text(procfs, path, status, sizeof(status)) <= 0)
        return (struct signal_sets){.blocked = UINT64_MAX};
    return (struct signal_sets){
        .pending = host_text_field(status, "SigPnd", 16),
        .shared_pending = host_text_field(status, "ShdPnd", 16),
        .blocked = strstr(status, "\nState:\tZ") ? UINT64_MAX : host_text_field(status, "SigBlk", 16),
        .ignored = host_text_field(status, "SigIgn", 16),
        .caught = host_text_field(status, "SigCgt", 16),
    };
}

int host_set_oom_score_adjustment(struct process *process, int value)
{
    char path[32], text[16];
    snprintf(path, sizeof(path), "%d/oom_score_adj", process->pid);
    snprintf(text, sizeof(text), "%d", oom_score_for_guest(value));
    int err = fd_write_text(procfs, path, text);
    if (!err)
        process->oom_score_adjustment = value;
    return err;
}
