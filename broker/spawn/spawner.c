/*
 * The spawner lives in the sentry's pid namespace, where no guest can see it, confined exactly as a guest is.
 * Its children are born in the guests' pid namespace as the broker's, traced and filtered from their first
 * instruction, and so all share one seccomp listener. sentry/platform/platform.h has the sentry's side.
 */
#include <errno.h>
#include <grp.h>
#include <linux/filter.h>
#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/capabilities.h"
#include "base/fd.h"
#include "base/fork.h"
#include "base/mounts.h"
#include "broker/spawn/guest_filter.h"
#include "broker/spawn/spawn.h"
#include "broker/spawn/userns_remedy.h"
#include "protocol/guest_process.h"

/* The guests' user and group on the host: nobody, wherever that id exists. */
#define UNPRIVILEGED_ID 65534

/* A message from the spawner to the broker. One with an error code is the last. */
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

/* Reports that a step is done, and waits until the broker has done its next one. */
static void meet_broker(int channel, int fd)
{
    struct report report = {.pid = getpid()};
    if (fd_send(channel, &report, sizeof(report), fd) ||
        fd_receive(channel, &report, sizeof(report), NULL) <= 0)
        _exit(1);
}

/* All but the two reserved ones close at the exec. */
static void arrange_descriptors(const struct sandbox_setup *setup, int *channel)
{
    int keep[] = {*channel, setup->injection_sockets[1]};
    check(*channel, fd_close_others(keep, ARRAY_SIZE(keep)), "close_range");
    /* The caller's soft limit may lie below the reserved numbers. */
    check(*channel, setrlimit(RLIMIT_NOFILE, &(struct rlimit){GUEST_FD_LIMIT, GUEST_FD_LIMIT}),
          "RLIMIT_NOFILE");
    /* Copies get the lowest numbers, where the reserved ones cannot land on them. */
    int own = fcntl(*channel, F_DUPFD_CLOEXEC, 0), stub = stub_image_open();
    check(*channel, own, "dup");
    *channel = own;
    if (setup->injection_sockets[1] >= 0) {
        check(own, dup2(setup->injection_sockets[1], GUEST_FD_INJECTION_SOCKET), "dup2");
        check(own, fcntl(GUEST_FD_INJECTION_SOCKET, F_SETFD, 0), "fcntl");
    }
    check(own, stub, "the stub's memfd (vm.memfd_noexec must be below 2)");
    check(own, dup2(stub, GUEST_FD_STUB), "dup2");
}

static void reset_process(int channel)
{
    /*
     * Uses the raw system calls, since the C library reserves two signals. The sentry clears each child's
     * mask.
     */
    const uint64_t by_default[4] = {0}, all = UINT64_MAX;
    for (long signal = 1; signal < NSIG; signal++)
        syscall(SYS_rt_sigaction, signal, by_default, NULL, sizeof(all));
    check(channel, syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, NULL, sizeof(all)), "sigprocmask");
    check(channel, setsid(), "setsid");
    /* A core_pattern that is a pipe ignores every limit but 1. Where the hard limit is 0 that stays. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1});
}

static _Noreturn void run_spawner(const struct sandbox_setup *setup, int channel)
{
    const struct oci_process *process = &setup->config->process;
    struct buffer filter = BUFFER_INIT(BPF_MAXINSNS * sizeof(struct sock_filter));
    arrange_descriptors(setup, &channel);
    reset_process(channel);
    int own_directory = open("/proc/self", O_PATH | O_DIRECTORY | O_CLOEXEC);
    check(channel, own_directory, "/proc/self");
    check(channel, unshare(SPAWN_NAMESPACES | CLONE_NEWPID), "namespaces of its own");
    check(channel, mounts_pivot_to_empty_root(),
          "an empty root (a container's seccomp profile must allow pivot_root)");
    if (setgroups(0, NULL) && errno != EPERM)
        check(channel, -1, "setgroups");

    /*
     * The user namespace comes last, so that it does not own the other namespaces and gives no power over
     * them.
     */
    struct error error;
    if (unshare(CLONE_NEWUSER)) {
        error_user_namespace(&error, errno);
        fail(channel, &error);
    }
    check(channel, prctl(PR_SET_DUMPABLE, 1), "prctl");
    meet_broker(channel, own_directory);
    fd_close(&own_directory);

    /*
     * The spawner was never this namespace's root, so changing ids leaves it the capabilities to finish with.
     */
    check(channel, setresgid(process->gid, process->gid, process->gid), "setresgid");
    check(channel, setresuid(process->uid, process->uid, process->uid), "setresuid");
    check(channel, capabilities_limit(0), "dropping capabilities");
    check(channel, prctl(PR_SET_DUMPABLE, 1), "prctl");
    check(channel, guest_filter_compile(&setup->options, &filter), "compiling the seccomp filter");
    int image = spawner_image_open(&filter, setup->options.notify);
    check(channel, image, "the spawner's memfd");
    /*
     * Only pid 1 keeps SIGCHLD ignored. The kernel then reaps its children, so an idle init need never run.
     */
    if (setup->options.init)
        signal(SIGCHLD, SIG_IGN);
    meet_broker(channel, -1);
    check(channel, execveat(image, "", (char *[]){SPAWNER_NAME, NULL}, (char *[]){NULL}, AT_EMPTY_PATH),
          "execveat");
    _exit(1);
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

/*
 * The one mapped id is the config's, so that the ids which the kernel reports between guests are usually
 * right.
 */
static int map_ids(const struct oci_process *process, int directory)
{
    char users[32], groups[32];
    snprintf(users, sizeof(users), "%u %u 1", process->uid, choose_host_id("/proc/self/uid_map"));
    snprintf(groups, sizeof(groups), "%u %u 1", process->gid, choose_host_id("/proc/self/gid_map"));
    return fd_write_text(directory, "uid_map", users) ?: fd_write_text(directory, "gid_map", groups);
}

static int receive_report(struct spawner *spawner, int *fd, struct error *error)
{
    struct report report;
    if (fd_receive(spawner->channel, &report, sizeof(report), fd) != sizeof(report))
        return error_set(error, ECHILD, "the workload's process ended while it was being set up");
    if (report.error.code) {
        *error = report.error;
        return -error->code;
    }
    spawner->pid_for_sentry = report.pid;
    return 0;
}

int spawner_fork(const struct sandbox_setup *setup, struct spawner *spawner, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return error_system(error, errno, "cannot spawn the workload");
    spawner->channel = ends[0];
    spawner->pid = fork_with(0);
    if (!spawner->pid)
        run_spawner(setup, ends[1]);
    fd_close(&ends[1]);
    if (spawner->pid < 0)
        return error_system(error, errno, "cannot spawn the workload");

    AUTO_CLOSE int directory = -1;
    int err = receive_report(spawner, &directory, error);
    if (err)
        return err;
    err = map_ids(&setup->config->process, directory);
    if (err)
        return error_system(error, -err, "cannot map the workload's ids");
    spawner_release(spawner);
    return receive_report(spawner, NULL, error);
}

void spawner_release(const struct spawner *spawner)
{
    /* On failure the spawner is killed, so that the sentry, which waits for it, sees it exit. */
    if (fd_send(spawner->channel, &(struct report){0}, sizeof(struct report), -1))
        kill(spawner->pid, SIGKILL);
}

void spawner_explain_failure(const struct spawner *spawner, struct error *error)
{
    struct report report;
    int status;
    if (recv(spawner->channel, &report, sizeof(report), MSG_DONTWAIT) == sizeof(report) && report.error.code)
        *error = report.error;
    else if (waitpid(spawner->pid, &status, WNOHANG) > 0 && WIFEXITED(status))
        error_system(error, WEXITSTATUS(status),
                     "cannot confine the workload: installing the seccomp filter");
}
