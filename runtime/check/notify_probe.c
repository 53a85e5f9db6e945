/*
 * Does seccomp notification work here? Without upstream commit cce436aafc2a, a caller that a signal has woken
 * fails with EINTR if its call is answered before it gets the listener's lock, and the answer is lost. That
 * window is a few instructions wide, so the probe holds it open. A descriptor added to a second caller at a
 * high number makes that one keep the lock for an RCU grace period, while its table grows. The answer queues
 * for the lock first, and the signalled caller behind it.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "base/seccomp.h"
#include "runtime/check/notify_probe.h"

#define ANSWER 7
#define HIGH_NUMBER 1000
#define HEAD_START_MICROSECONDS 200
/* A busy machine can spoil the order of events. */
#define MAX_ATTEMPTS 50

/* A thread that makes one call that can wait. */
struct actor {
    pthread_t thread;
    int listener;
    unsigned long request; /* an ioctl; or 0 to make the intercepted call */
    void *argument;
    long result;
    pid_t _Atomic tid; /* while it is in its call */
};

static void *act(void *argument)
{
    struct actor *actor = argument;
    actor->tid = gettid();
    actor->result =
        actor->request ? ioctl(actor->listener, actor->request, actor->argument) : syscall(SYS_getppid);
    actor->tid = 0;
    return NULL;
}

static void start(struct actor *actor)
{
    if (pthread_create(&actor->thread, NULL, act, actor))
        _exit(NOTIFY_UNAVAILABLE);
    usleep(HEAD_START_MICROSECONDS);
}

/* An ioctl waits for the lock in state S; a caller, which sleeps in S otherwise, in state D. */
static bool waits_for_lock(const struct actor *actor)
{
    char path[64], status[PAGE_BYTES];
    snprintf(path, sizeof(path), "/proc/self/task/%d/status", actor->tid);
    return fd_read_text(AT_FDCWD, path, status, sizeof(status)) > 0 &&
           strstr(status, actor->request ? "State:\tS" : "State:\tD");
}

static uint64_t start_caller(int listener, struct actor *caller)
{
    struct seccomp_notif call = {0};
    start(caller);
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call))
        _exit(NOTIFY_UNAVAILABLE);
    return call.id;
}

/* The host adds no descriptor beyond the caller's limit. */
static unsigned allow_high_number(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    return (unsigned)MIN(limit.rlim_max - 1, HIGH_NUMBER);
}

static enum notify_support race_once(int listener)
{
    struct actor victim = {0}, holder = {0};
    struct seccomp_notif_resp answer = {.id = start_caller(listener, &victim), .val = ANSWER};
    struct seccomp_notif_addfd addition = {start_caller(listener, &holder), SECCOMP_ADDFD_FLAG_SETFD,
                                           (unsigned)listener, allow_high_number(), 0};
    struct actor adder = {.listener = listener, .request = SECCOMP_IOCTL_NOTIF_ADDFD, .argument = &addition};
    struct actor answerer = {.listener = listener, .request = SECCOMP_IOCTL_NOTIF_SEND, .argument = &answer};
    start(&adder);
    start(&answerer);
    bool in_order = waits_for_lock(&answerer);
    pthread_kill(victim.thread, SIGUSR1);
    usleep(HEAD_START_MICROSECONDS);
    in_order = in_order && waits_for_lock(&victim) && waits_for_lock(&answerer);

    pthread_join(adder.thread, NULL);
    pthread_join(answerer.thread, NULL);
    pthread_join(victim.thread, NULL);
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &(struct seccomp_notif_resp){.id = addition.id});
    pthread_join(holder.thread, NULL);
    if (!answerer.result && victim.result != ANSWER)
        return NOTIFY_LOSES_RESULTS;
    return in_order && !answerer.result ? NOTIFY_WORKS : NOTIFY_UNDECIDED;
}

static void do_nothing(int signal)
{
}

static enum notify_support run_probe(unsigned long flags, bool race)
{
    struct sock_filter instructions[] = {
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
    struct buffer program = {.data = (char *)instructions, .size = sizeof(instructions)};
    int listener = filter_load(&program, SECCOMP_FILTER_FLAG_NEW_LISTENER | flags);
    if (listener < 0)
        return NOTIFY_UNAVAILABLE;
    return race ? race_once(listener) : NOTIFY_WORKS;
}

static enum notify_support try_in_child(bool killable, bool race)
{
    int status;
    pid_t probe = fork();
    if (!probe)
        _exit((int)run_probe(killable ? SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV : 0, race));
    if (probe < 0 || waitpid(probe, &status, 0) < 0 || !WIFEXITED(status))
        return NOTIFY_UNAVAILABLE;
    return WEXITSTATUS(status);
}

enum notify_support probe_notify_support(bool killable, bool race)
{
    enum notify_support support = NOTIFY_UNDECIDED;
    for (int attempt = 0; attempt < MAX_ATTEMPTS && support == NOTIFY_UNDECIDED; attempt++)
        support = try_in_child(killable, race);
    return support;
}
