#include "runtime/cgroups/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"

const struct cgroup_names cgroup_controller_names[CGROUP_CONTROLLER_COUNT] = {
    [CGROUP_MEMORY] = {"memory", "memory"},
    [CGROUP_CPU] = {"cpu", "cpu"},
    [CGROUP_CPUACCT] = {"cpuacct"},
    [CGROUP_CPUSET] = {"cpuset", "cpuset"},
    [CGROUP_PIDS] = {"pids", "pids"},
    [CGROUP_IO] = {"blkio", "io"},
    [CGROUP_HUGETLB] = {"hugetlb", "hugetlb"},
    [CGROUP_NET_CLS] = {"net_cls"},
    [CGROUP_NET_PRIO] = {"net_prio"},
    [CGROUP_FREEZER] = {"freezer"},
    [CGROUP_DEVICES] = {"devices"},
    [CGROUP_SYSTEMD] = {"name=systemd"},
    [CGROUP_UNIFIED] = {"unified"},
};

static bool share_directory(const struct cgroups *cgroups, int one, int other)
{
    char *const *directories = cgroups->directories;
    return directories[one] && directories[other] && !strcmp(directories[one], directories[other]);
}

bool cgroup_is_v2(const struct cgroups *cgroups, enum cgroup_controller controller)
{
    return share_directory(cgroups, controller, CGROUP_UNIFIED);
}

bool cgroup_is_distinct(const struct cgroups *cgroups, enum cgroup_controller controller)
{
    for (int later = (int)controller + 1; later < CGROUP_CONTROLLER_COUNT; later++)
        if (share_directory(cgroups, controller, later))
            return false;
    return cgroups->directories[controller];
}

bool cgroup_list_has(const char *list, const char *word)
{
    for (size_t length; *list; list += length + !!list[length]) {
        length = strcspn(list, ", \n");
        if (length == strlen(word) && !strncmp(list, word, length))
            return true;
    }
    return false;
}

bool cgroup_has(const struct cgroups *cgroups, enum cgroup_controller controller)
{
    const char *directory = cgroups->directories[controller], *name = cgroup_controller_names[controller].v2;
    if (!name || !cgroup_is_v2(cgroups, controller))
        return directory;
    AUTO_BUFFER struct buffer present = BUFFER_INIT(PAGE_BYTES);
    cgroup_read(directory, "cgroup.controllers", &present);
    return cgroup_list_has(buffer_text(&present), name);
}

/*
 * Whether controllers may be enabled for the children. Below the root, a cgroup with processes would turn
 * threaded, and its children would then accept no process.
 */
static bool may_hand_down(const char *directory)
{
    AUTO_CLOSE int type = cgroup_open(directory, "cgroup.type", O_PATH);
    AUTO_CLOSE int members = cgroup_open(directory, "cgroup.procs", O_RDONLY);
    char first;
    return members >= 0 && (type < 0 || !read(members, &first, 1));
}

bool cgroup_enable(const struct cgroups *cgroups, enum cgroup_controller controller)
{
    if (cgroup_has(cgroups, controller))
        return true;
    if (!cgroup_is_v2(cgroups, controller))
        return false;
    const char *directory = cgroups->directories[controller];
    /* What lies above a scope is systemd's. */
    const char *slash = cgroups->unit ? strrchr(directory, '/') : directory;
    for (; slash; slash = strchr(slash + 1, '/')) {
        char ancestor[PATH_MAX];
        snprintf(ancestor, sizeof(ancestor), "%.*s", (int)(slash - directory), directory);
        if (may_hand_down(ancestor))
            cgroup_write(ancestor, "cgroup.subtree_control", "+%s", cgroup_controller_names[controller].v2);
    }
    return cgroup_has(cgroups, controller);
}

int cgroup_open(const char *directory, const char *file, int flags)
{
    char path[PATH_MAX];
    if (!directory)
        return -ENOENT;
    if (snprintf(path, sizeof(path), "%s/%s", directory, file) >= PATH_MAX)
        return -ENAMETOOLONG;
    return (int)errno_result(open(path, flags | O_CLOEXEC | O_NOFOLLOW));
}

int cgroup_read(const char *directory, const char *file, struct buffer *text)
{
    AUTO_CLOSE int fd = cgroup_open(directory, file, O_RDONLY);
    return fd < 0 ? fd : buffer_read_fd(text, fd);
}

int cgroup_write(const char *directory, const char *file, const char *format, ...)
{
    char text[PAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    if (length >= (int)sizeof(text))
        return -E2BIG;
    AUTO_CLOSE int fd = cgroup_open(directory, file, O_WRONLY);
    return fd < 0 ? fd : fd_write_all(fd, text, (size_t)length);
}

uint64_t cgroup_number(const char *directory, const char *file, const char *key)
{
    AUTO_CLOSE int fd = cgroup_open(directory, file, O_RDONLY);
    return cgroup_number_at(fd, key);
}

const char *cgroup_pid_suffix(void)
{
    static const ino_t host_namespace = 0xeffffffc; /* Linux's PROC_PID_INIT_INO */
    static char suffix[24];
    struct stat status;
    if (!stat("/proc/self/ns/pid", &status) && status.st_ino != host_namespace)
        snprintf(suffix, sizeof(suffix), ".%lu", status.st_ino);
    return suffix;
}
