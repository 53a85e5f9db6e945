#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/seccomp.h"
#include "broker/net/veth.h"
#include "broker/spawn/spawn.h"
#include "runtime/check/notify_probe.h"
#include "runtime/check/probes.h"
#include "runtime/container/platform_choice.h"

#define LOOPBACK_INDEX 1

int probe_mount_calls(const struct runtime_options *options, struct error *error)
{
    /* The newest call that csbx cannot do without. */
    if (mount_setattr(-1, "", ~0U, NULL, 0) && errno == ENOSYS)
        return error_system(error, errno, "mount_setattr");
    return 0;
}

int probe_user_namespaces(const struct runtime_options *options, struct error *error)
{
    if (unshare(CLONE_NEWUSER))
        return error_system(error, errno, "cannot create one");
    /* AppArmor can grant the namespace and deny the capabilities in it. */
    if (unshare(CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS))
        return error_system(error, errno, "cannot create other namespaces inside one");
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL))
        return error_system(error, errno, "cannot mount inside one");
    return 0;
}

int probe_ptrace(const struct runtime_options *options, struct error *error)
{
    /* The sentry has CAP_SYS_PTRACE in its guests' namespace. A failure here is another probe's to report. */
    unshare(CLONE_NEWUSER);
    pid_t child = fork();
    if (child < 0)
        return error_system(error, errno, "fork");
    if (!child)
        probe_await_end();
    int err = 0;
    if (ptrace(PTRACE_SEIZE, child, 0, PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP))
        err = error_system(error, errno, "cannot trace a child");
    probe_end_child(child);
    return err;
}

static int load_empty_filter(unsigned long flags)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return filter_load(&(struct buffer){.data = (char *)&allow, .size = sizeof(allow)}, flags);
}

int probe_seccomp_filters(const struct runtime_options *options, struct error *error)
{
    int err = load_empty_filter(0);
    return err ? error_system(error, -err, "cannot install one") : 0;
}

/* The stub runs only under a sentry, so this program stands in for it. */
int probe_memfd(const struct runtime_options *options, struct error *error)
{
    AUTO_BUFFER struct buffer program = BUFFER_INIT(GIB);
    AUTO_CLOSE int own = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    int err = own < 0 ? -errno : buffer_read_fd(&program, own);
    if (err)
        return error_system(error, -err, "/proc/self/exe");
    AUTO_CLOSE int copy = sealed_program_open("csbx-check", program.data, program.size);
    if (copy < 0)
        return error_system(error, -copy, "cannot create one");
    fexecve(copy, (char *[]){"csbx", "--version", NULL}, environ);
    return error_system(error, errno, "cannot run one");
}

int probe_notification(const struct runtime_options *options, struct error *error)
{
    if (probe_notify_support(true, false) != NOTIFY_WORKS)
        return error_set(
            error, EOPNOTSUPP,
            "no listener with WAIT_KILLABLE_RECV: the kernel lacks it, or a filter has taken it");
    bool notify;
    int err = platform_choice_settle(PLATFORM_AUTOMATIC, &notify, error);
    if (!err && !notify)
        err = error_set(error, EOPNOTSUPP, "this kernel may lose a reply that races with a signal");
    return err;
}

int probe_fast_wake_up(const struct runtime_options *options, struct error *error)
{
    AUTO_CLOSE int listener = load_empty_filter(SECCOMP_FILTER_FLAG_NEW_LISTENER);
    if (listener < 0)
        return error_system(error, -listener, "no listener");
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP))
        return error_system(error, errno, "SYNC_WAKE_UP");
    return 0;
}

/* Takes the loopback of a new network namespace as the broker would take a veth. */
int probe_packet_link(const struct runtime_options *options, struct error *error)
{
    if (unshare(CLONE_NEWUSER | CLONE_NEWNET))
        return error_system(error, errno, "cannot create a network namespace");
    int err = veth_reserve();
    if (err)
        return error_system(error, -err, "cannot have a packet socket and a table");
    AUTO_CLOSE int packet_fd = veth_take(&(struct net_interface){.index = LOOPBACK_INDEX, .name = "lo"});
    return packet_fd < 0 ? error_system(error, -packet_fd, "cannot take over an interface") : 0;
}
