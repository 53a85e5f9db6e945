#include "sentry/kernel/host_view.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "protocol/oom_score.h"
#include "sentry/platform/platform.h"

static int procfs = -1;
static bool relayed;
static int system_fds[HOST_SYSTEM_FILES];

void host_view_init(int guest_procfs, const int system_files[HOST_SYSTEM_FILES])
{
    struct statx status;
    procfs = guest_procfs;
    relayed = !statx(procfs, "", AT_EMPTY_PATH, STATX_TYPE, &status) && S_ISSOCK(status.stx_mode);
    memcpy(system_fds, system_files, sizeof(system_fds));
}

/* This blocks, which is safe because the broker never waits for the sentry without answering. */
static int request_task_file(pid_t pid, pid_t tid, enum host_task_file file)
{
    const struct process *process = process_find_record(pid);
    if (!process || fcntl(procfs, F_SETOWN, process->host_pid))
        return -ENOENT;
    int result, fd,
        err = fd_send(procfs, &(struct task_file_request){tid, file}, sizeof(struct task_file_request), -1);
    if (err)
        return err;
    if (fd_receive(procfs, &result, sizeof(result), &fd) != sizeof(result))
        return -EIO;
    return fd >= 0 ? fd : result ?: -ENFILE;
}

static int open_task_file(pid_t pid, pid_t tid, enum host_task_file file)
{
    return relayed ? request_task_file(pid, tid, file) : task_file_open(procfs, pid, tid, file);
}

int host_read_task_file(pid_t pid, pid_t tid, enum host_task_file file, struct buffer *out)
{
    /* It shows the affinity. */
    if (file == HOST_TASK_STATUS)
        platform_regain_processors();
    AUTO_CLOSE int fd = open_task_file(pid, tid, file);
    return fd < 0 ? fd : buffer_read_fd(out, fd);
}

int host_read_system_file(enum host_system_file file, struct buffer *out)
{
    return lseek(system_fds[file], 0, SEEK_SET) ? -errno : buffer_read_fd(out, system_fds[file]);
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

int64_t host_read_cpu_time(pid_t pid, pid_t tid)
{
    char text[128] = "";
    AUTO_CLOSE int fd = open_task_file(pid, tid, HOST_TASK_SCHEDSTAT);
    return fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 ? strtoll(text, NULL, 10) : 0;
}

struct signal_sets host_read_signals(const struct task *task)
{
    /* Not into a buffer: signals must keep working when the sentry's memory has run out. */
    char status[8 * KIB];
    AUTO_CLOSE int fd = open_task_file(task->process->pid, task->tid, HOST_TASK_STATUS);
    ssize_t length = fd < 0 ? fd : read(fd, status, sizeof(status) - 1);
    if (length <= 0)
        return (struct signal_sets){.blocked = UINT64_MAX};
    status[length] = '\0';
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
    char path[16], text[16];
    snprintf(text, sizeof(text), "%d", oom_score_for_guest(value));
    AUTO_CLOSE int fd = open_task_file(process->pid, 0, HOST_TASK_OOM_SCORE_ADJ);
    /* Reopened through the sentry's fd directory, since the broker may lack the right to write it. */
    snprintf(path, sizeof(path), "%d", fd);
    int err = fd < 0 ? fd : fd_write_text(AT_FDCWD, path, text);
    if (!err)
        process->oom_score_adjustment = value;
    return err;
}
