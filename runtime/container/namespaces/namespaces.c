#include "runtime/container/namespaces/namespaces.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <linux/nsfs.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/fork.h"
#include "base/same_file.h"
#include "broker/spawn/userns_remedy.h"
#include "runtime/container/namespaces/id_maps.h"
#include "runtime/container/namespaces/priorities.h"
#include "runtime/container/namespaces/sysctls.h"

static const struct {
    int flag;
    const char *file; /* in /proc/PID/ns */
    const char *why_unshared;
} kinds[OCI_NAMESPACE_COUNT] = {
    [OCI_NAMESPACE_USER] = {CLONE_NEWUSER, "user", NULL},
    [OCI_NAMESPACE_PID] = {CLONE_NEWPID, "pid", "its processes are known only to its own sentry"},
    [OCI_NAMESPACE_MOUNT] = {CLONE_NEWNS, "mnt", "its mounts exist only in its own sentry"},
    [OCI_NAMESPACE_NETWORK] = {CLONE_NEWNET, "net", NULL},
    [OCI_NAMESPACE_IPC] = {CLONE_NEWIPC, "ipc", NULL},
    [OCI_NAMESPACE_UTS] = {CLONE_NEWUTS, "uts", NULL},
    [OCI_NAMESPACE_CGROUP] = {CLONE_NEWCGROUP, "cgroup", NULL},
    [OCI_NAMESPACE_TIME] = {CLONE_NEWTIME, "time", NULL},
};

/*
 * The setup child, a short-lived process that enters the namespaces on this one's behalf, sends one of these
 * at each step.
 */
struct report {
    bool wants_id_mappings;
    pid_t broker; /* 0 with an error */
    struct error error;
};

/* For a step that needs the capabilities that a user namespace should have given. */
static int error_no_capabilities(struct error *error, int code)
{
    return error_system(error, code, "cannot use a user namespace (%s)", userns_remedy(code));
}

static bool is_new(const struct oci_config *config, enum oci_namespace_type type)
{
    return config->namespaces[type].given && !config->namespaces[type].path;
}

bool namespace_is_inherited(const struct oci_config *config, enum oci_namespace_type type)
{
    const struct oci_namespace *wanted = &config->namespaces[type];
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/ns/%s", kinds[type].file);
    return wanted->path ? same_file_at(path, wanted->path) : !wanted->given;
}

static int check_namespaces(const struct oci_config *config, struct error *error)
{
    for (int type = 0; type < OCI_NAMESPACE_COUNT; type++)
        if (config->namespaces[type].path && kinds[type].why_unshared)
            return error_field_set(error, EOPNOTSUPP, "linux.namespaces",
                                   "a sandbox cannot share its %s namespace, since %s; remove the path %s",
                                   oci_namespace_name(type), kinds[type].why_unshared,
                                   config->namespaces[type].path);
    size_t users = config->uid_mappings.count, groups = config->gid_mappings.count;
    if ((users || groups) && !config->namespaces[OCI_NAMESPACE_USER].given)
        return error_field_set(error, EINVAL, ERROR_FIELD("linux.%s", users ? "uidMappings" : "gidMappings"),
                               "this needs a user namespace in linux.namespaces");
    if ((!users || !groups) && is_new(config, OCI_NAMESPACE_USER))
        return error_field_set(error, EINVAL, ERROR_FIELD("linux.%s", users ? "gidMappings" : "uidMappings"),
                               "a new user namespace needs them");
    return 0;
}

static int join(const struct oci_config *config, enum oci_namespace_type type, struct error *error)
{
    const char *path = config->namespaces[type].path, *name = oci_namespace_name(type);
    if (!path || namespace_is_inherited(config, type))
        return 0;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd >= 0 && ioctl(fd, NS_GET_NSTYPE) != kinds[type].flag)
        return error_field_set(error, EINVAL, "linux.namespaces", "%s is no %s namespace", path, name);
    if (fd < 0 || setns(fd, kinds[type].flag))
        return error_field_system(error, errno, "linux.namespaces", "the %s namespace %s", name, path);
    return 0;
}

/* A pod's members, and containers in the host's UTS namespace, learn their names from the namespace alone. */
static void adopt_names(struct oci_config *config)
{
    static struct utsname names;
    if (config->hostname || uname(&names))
        return;
    config->hostname = names.nodename;
    config->domainname = config->domainname ? config->domainname : names.domainname;
}

/* The user namespace is last: entering it may cost the right to enter the others, and to change them. */
static int join_existing(struct oci_config *config, struct error *error)
{
    int err = 0;
    for (int type = 0; !err && type < OCI_NAMESPACE_COUNT; type++)
        if (type != OCI_NAMESPACE_USER)
            err = join(config, type, error);
    if (!err && config->namespaces[OCI_NAMESPACE_NETWORK].path)
        err = sysctls_apply_network(config, error);
    if (!err && !is_new(config, OCI_NAMESPACE_UTS))
        adopt_names(config);
    return err ? err : join(config, OCI_NAMESPACE_USER, error);
}

static int create_user_namespace(int parent, struct error *error)
{
    struct report request = {.wants_id_mappings = true};
    if (unshare(CLONE_NEWUSER))
        return error_user_namespace(error, errno);
    if (fd_send(parent, &request, sizeof(request), -1) ||
        fd_receive(parent, &request, sizeof(request), NULL) <= 0)
        return error_set(error, EPIPE, "no id mappings came");
    return 0;
}

/* Broker, sentry and guests are all in it, so they agree on the time. */
static int create_time_namespace(const struct oci_config *config, struct error *error)
{
    const struct oci_time_offset *monotonic = &config->monotonic_offset, *boottime = &config->boottime_offset;
    char offsets[128];
    snprintf(offsets, sizeof(offsets), "monotonic %" PRId64 " %u\nboottime %" PRId64 " %u\n",
             monotonic->seconds, monotonic->nanoseconds, boottime->seconds, boottime->nanoseconds);
    if (unshare(CLONE_NEWTIME))
        return error_field_system(error, errno, "linux.namespaces", "cannot create a time namespace");
    /* Writing takes CAP_SYS_TIME. */
    bool wanted = monotonic->seconds || monotonic->nanoseconds || boottime->seconds || boottime->nanoseconds;
    int err = wanted ? fd_write_text(AT_FDCWD, "/proc/self/timens_offsets", offsets) : 0;
    return err ? error_field_system(error, -err, "linux.timeOffsets", NULL) : 0;
}

static int become_namespace_root(struct error *error)
{
    /* An unprivileged user is not allowed to drop groups. */
    if ((setgroups(0, NULL) && errno != EPERM) || setresgid(0, 0, 0) || setresuid(0, 0, 0))
        return errno == EPERM ? error_no_capabilities(error, errno)
                              : error_field_system(error, errno,
                                                   "linux.uidMappings and gidMappings must map id 0", NULL);
    return 0;
}

static int raise_loopback(void)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    return fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) ? -errno : 0;
}

static int create_others(struct oci_config *config, struct error *error)
{
    int flags = CLONE_NEWNS | CLONE_NEWPID;
    for (int type = 0; type < OCI_NAMESPACE_COUNT; type++)
        if (is_new(config, type) && type != OCI_NAMESPACE_USER && type != OCI_NAMESPACE_TIME)
            flags |= kinds[type].flag;
    if (unshare(flags) || (flags & CLONE_NEWNET && raise_loopback())) {
        if (errno == EPERM && config->namespaces[OCI_NAMESPACE_USER].given)
            return error_no_capabilities(error, errno);
        return error_system(
            error, errno,
            "cannot create the container's namespaces (csbx needs CAP_SYS_ADMIN and CAP_NET_ADMIN, or a user "
            "namespace as in `csbx spec --rootless`)");
    }

    const char *host = config->hostname, *domain = config->domainname;
    if (flags & CLONE_NEWUTS &&
        ((host && sethostname(host, strlen(host))) || (domain && setdomainname(domain, strlen(domain)))))
        return error_field_system(error, errno, "hostname", NULL);
    return flags & CLONE_NEWNET ? sysctls_apply_network(config, error) : 0;
}

static int enter_namespaces(struct oci_config *config, int parent, struct error *error)
{
    int err = priorities_apply(&config->process, error);
    if (!err)
        err = join_existing(config, error);
    if (!err && is_new(config, OCI_NAMESPACE_USER))
        err = create_user_namespace(parent, error);
    /* A change of ids gives this process's files in /proc to the host's root, so that comes after. */
    if (!err && is_new(config, OCI_NAMESPACE_TIME))
        err = create_time_namespace(config, error);
    if (!err && config->namespaces[OCI_NAMESPACE_USER].given)
        err = become_namespace_root(error);
    return err ? err : create_others(config, error);
}

/* Returns only in the broker. */
static void run_setup_child(struct oci_config *config, int parent)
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

static pid_t guide_entrant(const struct oci_config *config, pid_t setup_child, int socket,
                           void (*meanwhile)(void), struct error *error)
{
    /* A child that makes a user namespace can do nothing until it has its id mappings. */
    if (!is_new(config, OCI_NAMESPACE_USER))
        meanwhile();
    for (struct report report; fd_receive(socket, &report, sizeof(report), NULL) == sizeof(report);) {
        if (!report.wants_id_mappings) {
            *error = report.error;
            return report.broker ? report.broker : -error->code;
        }
        if (id_maps_write(config, setup_child, error))
            return -error->code;
        fd_send(socket, &report, sizeof(report), -1);
        meanwhile();
    }
    return error_set(error, ECHILD, "the process that enters the container's namespaces has died");
}

pid_t namespaces_fork(struct oci_config *config, struct cgroups *cgroups, void (*meanwhile)(void),
                      struct error *error)
{
    if (check_namespaces(config, error) || sysctls_prepare(config, error))
        return -error->code;
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets))
        return error_system(error, errno, "socketpair");
    pid_t setup_child = cgroups_fork(cgroups, &config->resources, error);
    AUTO_CLOSE int own = sockets[!setup_child];
    fd_close(&sockets[!!setup_child]);
    if (!setup_child) {
        run_setup_child(config, own);
        return 0;
    }
    if (setup_child < 0)
        return setup_child;
    pid_t broker = guide_entrant(config, setup_child, own, meanwhile, error);
    fd_close(&own);
    waitpid(setup_child, NULL, 0);
    return broker;
}
