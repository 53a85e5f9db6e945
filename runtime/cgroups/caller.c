#include "runtime/cgroups/caller.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/cgroups/files.h"

/* How each file starts while it restricts nothing. One that is missing or empty does not either. */
static const struct {
    const char *file, *unrestricted;
} limits[] = {
    {"memory.max", "max"},
    {"memory.high", "max"},
    {"memory.swap.max", "max"},
    {"memory.swap.high", "max"},
    {"memory.zswap.max", "max"},
    {"pids.max", "max"},
    {"cpu.max", "max"},
    {"cpu.uclamp.max", "max"},
    {"cpu.weight", "100\n"},
    {"cpu.idle", "0"},
    {"cpuset.cpus", "\n"},
    {"cpuset.mems", "\n"},
    {"io.max", "\n"},
    {"io.weight", "default 100\n"},
    {"io.bfq.weight", "default 100\n"},
};

static bool is_unit(const char *directory, const char *suffix)
{
    const char *dot = strrchr(directory, '.');
    return dot && !strcmp(dot, suffix);
}

bool cgroup_caller_is_limited(const char *directory)
{
    /* A service's rules on addresses and devices are BPF programs, which no file shows. */
    if (is_unit(directory, ".service"))
        return true;
    for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
        AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
        const char *unrestricted = limits[i].unrestricted;
        int err = cgroup_read(directory, limits[i].file, &text);
        if (err ? err != -ENOENT : text.size && strncmp(text.data, unrestricted, strlen(unrestricted)) != 0)
            return true;
    }
    return false;
}

/* Allows for the child in which `csbx check` runs its probes. */
static bool holds_only_csbx(const struct buffer *members)
{
    struct stat own, other;
    bool only_csbx = !stat("/proc/self/exe", &own);
    pid_t pid;
    for (struct reader rest = READER_INIT(members->data, members->size);
         only_csbx && reader_copy(&rest, &pid, sizeof(pid));) {
        char program[32];
        snprintf(program, sizeof(program), "/proc/%d/exe", pid);
        only_csbx = !stat(program, &other) && other.st_dev == own.st_dev && other.st_ino == own.st_ino;
    }
    return only_csbx;
}

/*
 * Any other cgroup is left as it is, because no process can join one whose children have limits. The leaf is
 * two levels down since, on a reload, systemd takes the controllers from the children of a scope that it has
 * not delegated, unless one of those hands them on.
 */
bool cgroup_caller_vacate_scope(const char *directory)
{
    char leaf[PATH_MAX];
    AUTO_BUFFER struct buffer members = BUFFER_INIT(PAGE_BYTES);
    if (!is_unit(directory, ".scope") || cgroup_read_pids(directory, &members) ||
        !holds_only_csbx(&members) ||
        snprintf(leaf, sizeof(leaf), "%s" CGROUP_CALLER_LEAF, directory) >= PATH_MAX)
        return false;
    int err = cgroup_make_directory(leaf, false);
    pid_t pid;
    for (struct reader rest = READER_INIT(members.data, members.size);
         !err && reader_copy(&rest, &pid, sizeof(pid));)
        err = cgroup_write(leaf, "cgroup.procs", "%d", pid);
    return !err;
}
