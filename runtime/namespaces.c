#include "runtime/namespaces.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/fd.h"

static const int clone_flags[OCI_NAMESPACE_COUNT] = {
    [OCI_NAMESPACE_USER] = CLONE_NEWUSER,     [OCI_NAMESPACE_PID] = CLONE_NEWPID,
    [OCI_NAMESPACE_MOUNT] = CLONE_NEWNS,      [OCI_NAMESPACE_NETWORK] = CLONE_NEWNET,
    [OCI_NAMESPACE_IPC] = CLONE_NEWIPC,       [OCI_NAMESPACE_UTS] = CLONE_NEWUTS,
    [OCI_NAMESPACE_CGROUP] = CLONE_NEWCGROUP, [OCI_NAMESPACE_TIME] = CLONE_NEWTIME,
};

/*
 * The entrant, a short-lived child that does what would change this process, says one of these at each step.
 */
struct report {
    bool wants_id_mappings;
    pid_t broker; /* 0 with an error */
    struct error error;
};

pid_t fork_with(unsigned long flags)
{
    return (pid_t)syscall(SYS_clone, flags | SIGCHLD, 0, 0, 0, 0);
}

int error_user_namespace(struct error *error, int code)
{
    return error_system(
        error, code,
        "cannot create a user namespace (raise the sysctl user.max_user_namespaces, and check "
        "kernel.unprivileged_userns_clone and kernel.apparmor_restrict_unprivileged_userns)");
}

static bool is_new(const struct oci_config *config, enum oci_namespace_type type)
{
    return config->namespaces[type].given && !config->namespaces[type].path;
}

/* The user namespace is last: entering it may cost the right to enter the others. */
static int join_existing(const struct oci_config *config, struct error *error)
{
    for (int type = OCI_NAMESPACE_COUNT; type--;) {
        const char *path = config->namespaces[type].path, *name = oci_namespace_name(type);
        if (!path)
            continue;
        AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (fd >= 0 && clone_flags[type] & (CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWTIME))
            return error_set(error, EOPNOTSUPP,
                             "config.json: linux.namespaces: a sandbox cannot share its %s namespace", name);
        if (fd < 0 || setns(fd, clone_flags[type]))
            return error_system(error, errno, "config.json: linux.namespaces: the %s namespace %s", name,
                                path);
    }
    return 0;
}

static int become_namespace_root(const struct oci_config *config, int parent, struct error *error)
{
    struct report request = {.wants_id_mappings = true};
    if (is_new(config, OCI_NAMESPACE_USER)) {
        if (unshare(CLONE_NEWUSER))
            return error_user_namespace(error, errno);
        if (fd_send(parent, &request, sizeof(request), -1) ||
            fd_receive(parent, &request, sizeof(request), NULL) <= 0)
            return error_set(error, EPIPE, "no id mappings came");
    }
    /* An unprivileged user is not allowed to drop groups. */
    if ((setgroups(0, NULL) && errno != EPERM) || setresgid(0, 0, 0) || setresuid(0, 0, 0))
        return error_system(error, errno, "config.json: linux.uidMappings and gidMappings must map id 0");
    return 0;
}

static int raise_loopback(void)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    return fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) ? -errno : 0;
}

static int enter_namespaces(const struct oci_config *config, int parent, struct error *error)
{
    int err = join_existing(config, error);
    if (!err && config->namespaces[OCI_NAMESPACE_USER].given)
        err = become_namespace_root(config, parent, error);
    if (err)
        return err;
    int flags = CLONE_NEWNS;
    for (int type = 0; type < OCI_NAMESPACE_COUNT; type++)
        flags |= is_new(config, type)
                     ? clone_flags[type] & (CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP)
                     : 0;
    if (unshare(flags | CLONE_NEWPID) || (flags & CLONE_NEWNET && raise_loopback()))
        return error_system(error, errno,
                            "cannot create the container's namespaces (csbx needs CAP_SYS_ADMIN)");
    if (flags & CLONE_NEWUTS && config->hostname && sethostname(config->hostname, strlen(config->hostname)))
        return error_system(error, errno, "config.json: hostname");
    return 0;
}

/* Returns only in the broker. */
static void run_entrant(const struct oci_config *config, int parent)
{
    struct report report = {0};
    if (!enter_namespaces(config, parent, &report.error)) {
        pid_t broker = fork_with(CLONE_PARENT);
        if (!broker)
            return;
        if (broker < 0)
            error_system(&report.error, errno, "cannot fork the broker");
        report.broker = MAX(broker, 0);
    }
    _exit(fd_send(parent, &report, sizeof(report), -1) != 0);
}

static int write_id_mappings(int process, const char *file, const char *field,
                             const struct oci_id_mappings *mappings, struct error *error)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(PAGE_BYTES);
    for (const struct oci_id_mapping *row = mappings->items; row < mappings->items + mappings->count; row++)
        buffer_printf(&text, "%u %u %u\n", row->container_id, row->host_id, row->size);
    int err = text.failed ? -E2BIG : fd_write_text(process, file, buffer_text(&text));
    if (err)
        return error_system(error, -err, "config.json: linux.%s%s", field,
                            geteuid() ? " (an ordinary user can map only their own id)" : "");
    return 0;
}

static int map_ids(const struct oci_config *config, pid_t entrant, struct error *error)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d", entrant);
    AUTO_CLOSE int process = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (geteuid())
        fd_write_text(process, "setgroups", "deny");
    int err = write_id_mappings(process, "uid_map", "uidMappings", &config->uid_mappings, error);
    return err ? err : write_id_mappings(process, "gid_map", "gidMappings", &config->gid_mappings, error);
}

static pid_t guide_entrant(const struct oci_config *config, pid_t entrant, int socket, struct error *error)
{
    for (struct report report; fd_receive(socket, &report, sizeof(report), NULL) == sizeof(report);) {
        if (!report.wants_id_mappings) {
            *error = report.error;
            return report.broker ? report.broker : -error->code;
        }
        if (map_ids(config, entrant, error))
            return -error->code;
        fd_send(socket, &report, sizeof(report), -1);
    }
    return error_set(error, ECHILD, "the process that enters the container's namespaces has died");
}

pid_t namespaces_fork(const struct oci_config *config, struct error *error)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets))
        return error_system(error, errno, "socketpair");
    pid_t entrant = fork();
    int fork_error = errno;
    AUTO_CLOSE int own = sockets[!entrant];
    fd_close(&sockets[!!entrant]);
    if (!entrant) {
        run_entrant(config, own);
        return 0;
    }
    if (entrant < 0)
        return error_system(error, fork_error, "fork");
    pid_t broker = guide_entrant(config, entrant, own, error);
    fd_close(&own);
    waitpid(entrant, NULL, 0);
    return broker;
}
