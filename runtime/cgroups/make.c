/* Making a cgroup, and forking its first process. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "runtime/cgroups/files.h"
#include "runtime/cgroups/limits.h"
#include "runtime/cgroups/meters.h"
#include "runtime/cgroups/systemd.h"

/* A new v1 cpuset is empty, and takes no process until it has been given its parent's. */
static int inherit_cpuset(const char *directory)
{
    static const char *const files[] = {"cpuset.cpus", "cpuset.mems"};
    char parent[PATH_MAX];
    snprintf(parent, sizeof(parent), "%.*s", (int)(strrchr(directory, '/') - directory), directory);
    int err = 0;
    for (size_t i = 0; !err && i < ARRAY_SIZE(files); i++) {
        AUTO_BUFFER struct buffer set = BUFFER_INIT(PAGE_BYTES);
        err = cgroup_read(directory, files[i], &set);
        if (err || set.size > 1)
            continue;
        buffer_truncate(&set, 0);
        err = cgroup_read(parent, files[i], &set);
        if (!err)
            err = cgroup_write(directory, files[i], "%s", buffer_text(&set));
    }
    return err;
}

int cgroup_make_directory(const char *directory, bool is_cpuset)
{
    if (!is_cpuset && !mkdir(directory, 0755))
        return 0;
    int err = 0;
    for (const char *end = directory + strlen(CGROUP_TOP); !err && *end;) {
        char path[PATH_MAX];
        end = strchrnul(end + 1, '/');
        snprintf(path, sizeof(path), "%.*s", (int)(end - directory), directory);
        if (mkdir(path, 0755) && errno != EEXIST)
            return -errno;
        err = is_cpuset ? inherit_cpuset(path) : 0;
    }
    return err;
}

static int make_directories(const struct cgroups *cgroups, struct error *error)
{
    const char *cpuset = cgroup_is_v2(cgroups, CGROUP_CPUSET) ? NULL : cgroups->directories[CGROUP_CPUSET];
    for (int controller = 0; controller < CGROUP_CONTROLLER_COUNT; controller++) {
        const char *directory = cgroups->directories[controller];
        if (!cgroup_is_distinct(cgroups, controller))
            continue;
        /* The broker reads the cgroup's files, perhaps as another user. */
        mode_t mask = umask(0);
        int err = cgroup_make_directory(directory, cpuset && !strcmp(directory, cpuset));
        umask(mask);
        if (err)
            return error_system(error, -err, "cannot make the cgroup %s", directory);
    }
    /* The first process would stop as it entered, and its parent would wait for it. */
    if (cgroup_is_frozen(cgroups))
        return error_set(error, EBUSY, "the cgroup %s is frozen: thaw it, or the one above it that is frozen",
                         cgroups->directories[CGROUP_FREEZER]);
    return 0;
}

static int set_limits(const struct cgroups *cgroups, const struct oci_resources *resources,
                      struct error *error)
{
    /* Engines read statistics from these, whether or not there is a limit. */
    static const enum cgroup_controller counted[] = {CGROUP_MEMORY, CGROUP_CPU, CGROUP_PIDS, CGROUP_IO};
    for (size_t i = 0; i < ARRAY_SIZE(counted); i++)
        cgroup_enable(cgroups, counted[i]);
    if (cgroups->oom_signal && cgroup_connect_oom_signal(cgroups, cgroups->oom_signal, error))
        return -error->code;
    return cgroup_limits_set(cgroups, resources, error);
}

/*
 * Moves a process with one thread. A thread that moves itself, as pid 0 in a "tasks" file, spares the host a
 * global lock whose taking lasts an RCU grace period.
 */
static int enter(const struct cgroups *cgroups, pid_t pid, bool in_v2_already, struct error *error)
{
    for (int controller = 0; controller < CGROUP_CONTROLLER_COUNT; controller++) {
        const char *directory = cgroups->directories[controller];
        bool v2 = controller == CGROUP_UNIFIED;
        if (!cgroup_is_distinct(cgroups, controller) || (v2 && in_v2_already))
            continue;
        int err = cgroup_write(directory, v2 ? "cgroup.procs" : "tasks", "%d", pid);
        if (err)
            return error_system(error, -err, "cannot enter the cgroup %s", directory);
    }
    return 0;
}

/* Being born in a v2 cgroup spares that lock too. Filters often refuse clone3. */
static pid_t fork_into_v2(const struct cgroups *cgroups, bool *inside)
{
    AUTO_CLOSE int directory = cgroup_open(cgroups->directories[CGROUP_UNIFIED], ".", O_PATH);
    struct clone_args arguments = {
        .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (uint64_t)directory};
    pid_t child = directory < 0 ? -1 : (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));
    *inside = child >= 0;
    return *inside ? child : fork();
}

/* Runs in the child. systemd makes a scope only around a process, so there the parent does the work. */
static void arrive(const struct cgroups *cgroups, int parent, bool in_v2)
{
    struct error error = {0};
    char go;
    if (cgroups->unit) {
        if (fd_receive(parent, &go, sizeof(go), NULL) <= 0)
            _exit(1);
        return;
    }
    enter(cgroups, 0, in_v2, &error);
    if (fd_send(parent, &error, sizeof(error), -1) || error.code)
        _exit(1);
}

static int await_arrival(int channel, struct error *error)
{
    if (fd_receive(channel, error, sizeof(*error), NULL) != sizeof(*error))
        return error_set(error, ECHILD,
                         "the first process died on entering the cgroup; is its memory limit "
                         "too low?");
    return -error->code;
}

static int place_in_scope(const struct cgroups *cgroups, const struct oci_resources *resources, pid_t child,
                          int channel, struct error *error)
{
    int err = systemd_start(cgroups, child, error);
    if (!err)
        err = make_directories(cgroups, error);
    if (!err)
        err = enter(cgroups, child, false, error);
    if (!err)
        err = set_limits(cgroups, resources, error);
    if (!err)
        fd_send(channel, "", 1, -1);
    return err;
}

pid_t cgroups_fork(struct cgroups *cgroups, const struct oci_resources *resources, struct error *error)
{
    if (cgroup_open_oom_signal(cgroups, &cgroups->oom_signal, error))
        return -error->code;
    if (!cgroups->unit && (make_directories(cgroups, error) || set_limits(cgroups, resources, error)))
        return -error->code;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return error_system(error, errno, "socketpair");
    bool in_v2 = false;
    pid_t child = cgroups->unit ? fork() : fork_into_v2(cgroups, &in_v2);
    AUTO_CLOSE int channel = ends[!child];
    fd_close(&ends[!!child]);
    if (child < 0)
        return error_system(error, errno, "fork");
    if (!child) {
        arrive(cgroups, channel, in_v2);
        return 0;
    }
    int err = cgroups->unit ? place_in_scope(cgroups, resources, child, channel, error)
                            : await_arrival(channel, error);
    fd_close(&channel);
    if (err)
        waitpid(child, NULL, 0);
    return err ? err : child;
}
