#include "broker/spawn/outer_procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "base/mounts.h"

/* Linux nests pid namespaces 32 deep below the first. */
#define MAX_LEVELS 33
#define THREAD_CACHE_SIZE 4096

/* Thread entries by the thread's own id. Only a hint: each is checked before it is used. */
static pid_t thread_cache[THREAD_CACHE_SIZE];

int outer_procfs_open(void)
{
    return mounts_detach("/proc", true, MOUNTS_INERT | MOUNT_ATTR_NOEXEC);
}

/* Reads the NSpid line of a status or fdinfo file, outermost id first. Returns how many ids it has. */
static int read_ids(int procfs, const char *path, pid_t ids[MAX_LEVELS])
{
    /* The line follows the supplementary groups, of which there may be 65,536. */
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    AUTO_CLOSE int fd = openat(procfs, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || buffer_read_fd(&text, fd))
        return 0;
    const char *line = strstr(buffer_text(&text), "\nNSpid:");
    if (!line)
        return 0;
    int count = 0;
    for (char *at = (char *)line + strlen("\nNSpid:"); *at == '\t' && count < MAX_LEVELS;)
        ids[count++] = (pid_t)strtol(at, &at, 10);
    return count;
}

int outer_procfs_depth(int procfs)
{
    pid_t ids[MAX_LEVELS];
    int count = read_ids(procfs, "self/status", ids);
    return MAX(count - 1, 0);
}

/* A pidfd's fdinfo gives the process's ids from the namespace of the procfs downwards. */
pid_t outer_procfs_entry(int procfs, pid_t pid)
{
    AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    char path[32];
    pid_t ids[MAX_LEVELS];
    snprintf(path, sizeof(path), "self/fdinfo/%d", pidfd);
    return pidfd >= 0 && read_ids(procfs, path, ids) ? MAX(ids[0], 0) : 0;
}

pid_t outer_procfs_pid(int procfs, int depth, pid_t entry)
{
    char path[32];
    pid_t ids[MAX_LEVELS];
    snprintf(path, sizeof(path), "%d/status", entry);
    /* The id at that depth may be one of another sandbox's namespace. */
    return read_ids(procfs, path, ids) > depth && outer_procfs_entry(procfs, ids[depth]) == entry ? ids[depth]
                                                                                                  : 0;
}

/* Returns a thread's id in its own pid namespace, or 0, and caches its entry. */
static pid_t identify_thread(int procfs, pid_t entry, pid_t thread)
{
    char path[64];
    pid_t ids[MAX_LEVELS];
    snprintf(path, sizeof(path), "%d/task/%d/status", entry, thread);
    int count = read_ids(procfs, path, ids);
    if (!count)
        return 0;
    thread_cache[(unsigned)ids[count - 1] % THREAD_CACHE_SIZE] = thread;
    return ids[count - 1];
}

static void list_threads(int procfs, pid_t entry, struct buffer *threads)
{
    char path[32];
    snprintf(path, sizeof(path), "%d/task", entry);
    AUTO_CLOSE int fd = openat(procfs, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory)
        return;
    fd_take(&fd);
    for (const struct dirent *item; (item = readdir(directory));)
        buffer_append(threads, &(pid_t){(pid_t)strtol(item->d_name, NULL, 10)}, sizeof(pid_t));
    closedir(directory);
}

/* A thread has no pidfd before Linux 6.9, so this searches, from the newest thread back. */
pid_t outer_procfs_thread(int procfs, pid_t entry, pid_t tid)
{
    pid_t cached = thread_cache[(unsigned)tid % THREAD_CACHE_SIZE];
    if (identify_thread(procfs, entry, cached) == tid)
        return cached;
    AUTO_BUFFER struct buffer list = BUFFER_INIT(GIB);
    list_threads(procfs, entry, &list);
    const pid_t *threads = (const void *)list.data;
    for (size_t i = list.size / sizeof(*threads); i--;)
        if (identify_thread(procfs, entry, threads[i]) == tid)
            return threads[i];
    return 0;
}
