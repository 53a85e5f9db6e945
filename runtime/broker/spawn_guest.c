#include <errno.h>
#include <grp.h>
#include <linux/filter.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "runtime/broker/spawn.h"
#include "runtime/mounts.h"
#include "runtime/namespaces.h"
#include "runtime/privileges.h"
#include "sentry/kernel/signals.h"
#include "sentry/platform/platform.h"

/* Who guests are on the host: nobody, wherever that id exists. */
#define UNPRIVILEGED_ID 65534

/* From the guest, or from the process that forks it. One with an error code is the last. */
struct report {
    pid_t pid;
    struct error error;
};

static _Noreturn void fail(int channel, const struct error *error)
{
    struct report report = {.error = *error};
    fd_send(channel, &report, sizeof(report), -1);
    _exit(1);
}

static void check(int channel, long result, const char *what)
{
    struct error error;
    if (result < 0) {
        error_system(&error, result == -1 ? errno : (int)-result, "cannot confine the workload: %s", what);
        fail(channel, &error);
    }
}

/* Says that a step is done, and waits until the broker has done its next. */
static void meet_broker(int channel, int fd)
{
    struct report report = {0};
    if (fd_send(channel, &report, sizeof(report), fd) ||
        fd_receive(channel, &report, sizeof(report), NULL) <= 0)
        _exit(1);
}

/* All but the two reserved ones close at the exec. */
static void arrange_descriptors(const struct sentry_setup *setup, int *channel)
{
    int keep[] = {*channel, setup->loan_sockets[1]};
    check(*channel, fd_close_others(keep, ARRAY_SIZE(keep)), "close_range");
    /* Copies get the lowest numbers, where the reserved ones cannot land on them. */
    int own = fcntl(*channel, F_DUPFD_CLOEXEC, 0), stub = stub_image_open();
    check(*channel, own, "dup");
    *channel = own;
    if (setup->loan_sockets[1] >= 0) {
        check(own, dup2(setup->loan_sockets[1], GUEST_FD_LOAN_SOCKET), "dup2");
        check(own, fcntl(GUEST_FD_LOAN_SOCKET, F_SETFD, 0), "fcntl");
    }
    check(own, stub, "the stub's memfd (vm.memfd_noexec must be below 2)");
    check(own, dup2(stub, GUEST_FD_STUB), "dup2");
}

static void reset_process(int channel)
{
    /* By the raw call: the C library keeps two signals to itself. */
    const uint64_t by_default[4] = {0}, none = 0;
    for (long signal = 1; signal <= SIGNAL_MOST; signal++)
        syscall(SYS_rt_sigaction, signal, by_default, NULL, sizeof(none));
    check(channel, syscall(SYS_rt_sigprocmask, SIG_SETMASK, &none, NULL, sizeof(none)), "sigprocmask");
    check(channel, setsid(), "setsid");
    check(channel, setrlimit(RLIMIT_NOFILE, &(struct rlimit){GUEST_FD_LIMIT, GUEST_FD_LIMIT}),
          "RLIMIT_NOFILE");
    /* A core_pattern that is a pipe ignores every limit but 1. Where the hard limit is 0 that stays. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1});
}

static _Noreturn void run_guest(const struct sentry_setup *setup, int channel)
{
    const struct oci_process *process = &setup->config->process;
    struct buffer filter = BUFFER_INIT(BPF_MAXINSNS * sizeof(struct sock_filter));
    arrange_descriptors(setup, &channel);
    reset_process(channel);
    int procfs = mounts_create("proc", (const char *[]){"subset", "pid", NULL},
                               MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
    check(channel, procfs, "a procfs of its own");
    check(channel, mounts_pivot_to_empty_root(), "an empty root");
    if (setgroups(0, NULL) && errno != EPERM)
        check(channel, -1, "setgroups");

    /* Last, so that it does not own the other namespaces and gives no power over them. */
    struct error error;
    if (unshare(CLONE_NEWUSER)) {
        error_user_namespace(&error, errno);
        fail(channel, &error);
    }
    check(channel, prctl(PR_SET_DUMPABLE, 1), "prctl");
    meet_broker(channel, procfs);
    fd_close(&procfs);

    /* It was never this namespace's root, so changing ids leaves it the capabilities to finish with. */
    check(channel, setresgid(process->gid, process->gid, process->gid), "setresgid");
    check(channel, setresuid(process->uid, process->uid, process->uid), "setresuid");
    check(channel, privileges_limit(0), "dropping capabilities");
    check(channel, prctl(PR_SET_DUMPABLE, 1), "prctl");
    check(channel, sentry_compile_guest_filter(&setup->options, &filter), "compiling the seccomp filter");
    int identity[2];
    check(channel, socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, identity), "socketpair");
    meet_broker(channel, identity[0]);

    int listener = filter_install(&filter, setup->options.notify);
    check(channel, listener, "installing the seccomp filter");
    /* The sentry answers this with the workload's program. */
    syscall(SYS_execve, "", process->args.items, NULL, listener);
    _exit(1);
}

/* A pid namespace can be made only inside one's own, so a child in the sentry's makes the guest, as a
 * sibling. */
static _Noreturn void run_intermediary(const struct sentry_setup *setup, int channel)
{
    struct report report = {.pid = fork_with(CLONE_PARENT | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET |
                                             CLONE_NEWIPC | CLONE_NEWUTS)};
    if (!report.pid)
        run_guest(setup, channel);
    check(channel, report.pid, "fork");
    _exit(fd_send(channel, &report, sizeof(report), -1) != 0);
}

/* The unprivileged id if the broker's user namespace has it, and otherwise the highest that it has. */
static uint32_t choose_host_id(const char *map_file)
{
    char map[PAGE_BYTES * 4];
    uint32_t highest = 0, first, count;
    int length;
    if (fd_read_text(AT_FDCWD, map_file, map, sizeof(map)) < 0)
        return UNPRIVILEGED_ID;
    for (const char *at = map; sscanf(at, "%u %*u %u%n", &first, &count, &length) == 2; at += length) {
        if (first <= UNPRIVILEGED_ID && UNPRIVILEGED_ID - first < count)
            return UNPRIVILEGED_ID;
        highest = MAX(highest, first + count - 1);
    }
    return highest;
}

/* The one id inside is the config's, so that what the host itself tells guests of each other is usually
 * right. */
static int map_ids(const struct oci_process *process, int procfs)
{
    char users[32], groups[32];
    snprintf(users, sizeof(users), "%u %u 1", process->uid, choose_host_id("/proc/self/uid_map"));
    snprintf(groups, sizeof(groups), "%u %u 1", process->gid, choose_host_id("/proc/self/gid_map"));
    return fd_write_text(procfs, "1/uid_map", users) ?: fd_write_text(procfs, "1/gid_map", groups);
}

/* The guest's pid comes from the intermediary, at any point among the guest's own reports. */
static int receive_report(struct guest_start *start, struct error *error)
{
    struct report report;
    int fd;
    if (fd_receive(start->channel, &report, sizeof(report), &fd) != sizeof(report))
        return error_set(error, ECHILD, "the workload's process ended while it was being set up");
    if (report.error.code) {
        *error = report.error;
        return -error->code;
    }
    start->pid_for_sentry = report.pid ? report.pid : start->pid_for_sentry;
    if (fd >= 0)
        *(start->procfs < 0 ? &start->procfs : &start->identity) = fd;
    return 0;
}

/*
 * The guest made the socket that it has just sent, and the host translates a socket's maker for whoever asks.
 */
static int find_own_pid(struct guest_start *start, struct error *error)
{
    struct ucred maker;
    if (getsockopt(start->identity, SOL_SOCKET, SO_PEERCRED, &maker, &(socklen_t){sizeof(maker)}))
        return error_system(error, errno, "cannot identify the workload's process");
    start->pid = maker.pid;
    return 0;
}

int spawn_guest(const struct sentry_setup *setup, struct guest_start *start, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return error_system(error, errno, "cannot spawn the workload");
    start->channel = ends[0];
    pid_t intermediary = fork_with(0);
    if (!intermediary)
        run_intermediary(setup, ends[1]);
    fd_close(&ends[1]);
    if (intermediary < 0)
        return error_system(error, errno, "cannot spawn the workload");
    waitpid(intermediary, NULL, 0);

    int err = 0;
    while (!err && (start->procfs < 0 || !start->pid_for_sentry))
        err = receive_report(start, error);
    if (err)
        return err;
    err = map_ids(&setup->config->process, start->procfs);
    if (err)
        return error_system(error, -err, "cannot map the workload's ids");
    guest_release(start);
    return receive_report(start, error) ?: find_own_pid(start, error);
}

void guest_release(const struct guest_start *start)
{
    fd_send(start->channel, &(struct report){0}, sizeof(struct report), -1);
}

void guest_explain_failure(const struct guest_start *start, struct error *error)
{
    struct report report;
    if (recv(start->channel, &report, sizeof(report), MSG_DONTWAIT) == sizeof(report) && report.error.code)
        *error = report.error;
}

void guest_start_close(struct guest_start *start)
{
    fd_close(&start->procfs);
    fd_close(&start->identity);
    fd_close(&start->channel);
}
