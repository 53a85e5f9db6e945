/*
 * Does seccomp notification work here? Without upstream commit cce436aafc2a, a caller that a signal has woken
 * fails with EINTR even if its call has been received and answered by the time that it runs. The trial makes
 * exactly that happen: the caller is on the supervisor's core, at a priority that never preempts it.
 */
#include <errno.h>
#include <linux/filter.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "sentry/platform/platform.h"
#include "sentry/platform/seccomp_abi.h"

#define ROUNDS 4
#define ANSWER 7
#define TIMEOUT_MILLISECONDS 5000

static void do_nothing(int signal)
{
}

/* Passes the listener on, then makes a call on each request and reports how it ended. */
static _Noreturn void run_caller(int socket, unsigned long flags)
{
    struct sock_filter program[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int listener =
        (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER | flags,
                     &(struct sock_fprog){ARRAY_SIZE(program), program});
    if (listener < 0 || fd_send(socket, "", 1, listener))
        _exit(1);
    fd_close(&listener);
    sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
    for (bool answered; fd_receive(socket, &answered, sizeof(answered), NULL) > 0;) {
        answered = syscall(SYS_getppid) == ANSWER;
        fd_send(socket, &answered, sizeof(answered), -1);
    }
    _exit(0);
}

static enum notify_support race_with_signals(pid_t caller, int socket)
{
    AUTO_CLOSE int listener = -1;
    bool answered;
    if (fd_receive(socket, &answered, sizeof(answered), &listener) <= 0)
        return NOTIFY_UNAVAILABLE;
    for (int round = 0; round < ROUNDS; round++) {
        struct seccomp_notif call = {0};
        if (fd_send(socket, &answered, sizeof(answered), -1) ||
            poll(&(struct pollfd){listener, POLLIN, 0}, 1, TIMEOUT_MILLISECONDS) != 1 ||
            kill(caller, SIGUSR1))
            return NOTIFY_UNAVAILABLE;
        bool received = !ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call);
        bool replied = received && !ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND,
                                          &(struct seccomp_notif_resp){.id = call.id, .val = ANSWER});
        if (fd_receive(socket, &answered, sizeof(answered), NULL) <= 0)
            return NOTIFY_UNAVAILABLE;
        if (replied && !answered)
            return NOTIFY_LOSES_RESULTS;
    }
    return NOTIFY_WORKS;
}

static _Noreturn void run_supervisor(unsigned long flags)
{
    cpu_set_t one_core;
    CPU_ZERO(&one_core);
    CPU_SET(MAX(sched_getcpu(), 0), &one_core);
    sched_setaffinity(0, sizeof(one_core), &one_core);
    int sockets[2];
    pid_t caller = socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) ? -1 : fork();
    if (caller < 0)
        _exit(NOTIFY_UNAVAILABLE);
    fd_close(&sockets[!caller ? 0 : 1]);
    if (!caller)
        run_caller(sockets[1], flags);
    enum notify_support support = race_with_signals(caller, sockets[0]);
    kill(caller, SIGKILL);
    waitpid(caller, NULL, 0);
    _exit((int)support);
}

enum notify_support platform_try_notify(unsigned long filter_flags)
{
    int status;
    pid_t supervisor = fork();
    if (!supervisor)
        run_supervisor(filter_flags);
    if (supervisor < 0 || waitpid(supervisor, &status, 0) < 0 || !WIFEXITED(status))
        return NOTIFY_UNAVAILABLE;
    return WEXITSTATUS(status);
}

enum notify_support platform_probe_notify(void)
{
    /* Linux 6.18 has the commit; older kernels may have it as a backport. */
    struct utsname host;
    int major = 0, minor = 0;
    if (!uname(&host) && sscanf(host.release, "%d.%d", &major, &minor) == 2 && major * 1000 + minor >= 6018 &&
        prctl(PR_GET_SECCOMP) == 0)
        return NOTIFY_WORKS;
    return platform_try_notify(SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
}
