#include "runtime/container/host_process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/waiting.h"
#include "base/whole_file.h"

/* Numbered as in proc(5). */
enum stat_field {
    STAT_NAME = 2,
    STAT_PARENT = 4,
    STAT_START_TIME = 22,
};

/* Bounds a walk up the process tree, in which reused pids could form a loop. */
#define MAX_GENERATIONS 65536

static bool read_stat(pid_t pid, enum stat_field field, uint64_t *value)
{
    char path[32], text[1024];
    snprintf(path, sizeof(path), "/proc/%d/stat", pid);
    /* The name may hold spaces and brackets. */
    const char *place = fd_read_text(AT_FDCWD, path, text, sizeof(text)) > 0 ? strrchr(text, ')') : NULL;
    for (int at = STAT_NAME; place && at < (int)field; at++)
        place = strchr(place + 1, ' ');
    if (place)
        *value = strtoull(place, NULL, 10);
    return place != NULL;
}

struct host_process host_process_find(pid_t pid)
{
    struct host_process process = {.pid = pid};
    return read_stat(pid, STAT_START_TIME, &process.started) ? process : (struct host_process){0};
}

int host_process_open(struct host_process process)
{
    /* Opened first, so that it is the process whose time is then read, or else one that has ended. */
    AUTO_CLOSE int fd = process.pid > 0 ? pidfd_open(process.pid, 0) : -1;
    if (fd < 0)
        return process.pid <= 0 || errno == EINVAL || errno == ENOENT ? -ESRCH : -errno;
    struct host_process found = host_process_find(process.pid);
    return !found.pid || found.started != process.started || waiting_for_input(fd, 0) ? -ESRCH : fd_take(&fd);
}

bool host_process_is_alive(struct host_process process)
{
    AUTO_CLOSE int fd = host_process_open(process);
    return fd != -ESRCH;
}

static bool descends_from(pid_t pid, pid_t ancestor)
{
    uint64_t parent = 0;
    for (int left = MAX_GENERATIONS; pid > 1 && pid != ancestor && left; left--)
        pid = read_stat(pid, STAT_PARENT, &parent) ? (pid_t)parent : 0;
    return pid == ancestor;
}

int host_process_list_family(struct host_process process, struct buffer *pids)
{
    if (!host_process_is_alive(process))
        return 0;
    DIR *listing = opendir("/proc");
    if (!listing)
        return -errno;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (descends_from(pid, process.pid))
            buffer_append(pids, &pid, sizeof(pid));
    }
    closedir(listing);
    return pids->failed ? -ENOMEM : 0;
}

int host_process_capture(char **arguments, int fd, struct buffer *output)
{
    int ends[2], status;
    if (pipe2(ends, O_CLOEXEC))
        return -errno;
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    pid_t child = 0;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int code = posix_spawn_file_actions_adddup2(&actions, theirs, fd)
                   ?: posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (code)
        return -code;
    fd_close(&theirs);
    int err = buffer_read_fd(output, ours);
    fd_close(&ours);
    return waitpid(child, &status, 0) < 0 ? -errno : err ? err : status;
}

int host_process_write_pid_file(const char *path, pid_t pid, struct error *error)
{
    char digits[16];
    int length = snprintf(digits, sizeof(digits), "%d", pid);
    int err = path ? whole_file_publish(path, digits, (size_t)length, 0666) : 0;
    return err ? error_system(error, -err, "--pid-file: %s", path) : 0;
}
