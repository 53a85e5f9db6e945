/*
 * The spawner (see platform.h), and the processes that it clones. Both run csbx's own code, which makes no
 * call that could wait, so the sentry steps them from stop to stop synchronously, with no callback.
 */
#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "sentry/arch/registers.h"
#include "sentry/platform/internal.h"

#define TRACE_OPTIONS \
    (PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | \
     PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD)

/* The spawner passes its previous call's result in this argument of clone, which the host does not use. */
#define PREVIOUS_RESULT 5

/*
 * Waits until `pid` stops at the call with this number, and lets it pass every other stop. Notes a child that
 * it makes on the way. Returns false if it died.
 */
static bool await_call(pid_t pid, long number, struct call *call, unsigned long *child)
{
    for (int status; (status = events_await_stop(pid)) >= 0; trace_or_kill(PTRACE_CONT, pid, 0, NULL)) {
        registers now;
        if (status >> 16 == PTRACE_EVENT_FORK)
            trace_or_kill(PTRACE_GETEVENTMSG, pid, 0, child);
        if (status >> 16 != PTRACE_EVENT_SECCOMP || !trace_or_kill(PTRACE_GETREGS, pid, 0, &now))
            continue;
        *call = registers_call(&now);
        if (call->number == number)
            return true;
    }
    return false;
}

int platform_seize_spawner(pid_t host_pid, struct error *error)
{
    if (ptrace(PTRACE_SEIZE, host_pid, 0, TRACE_OPTIONS))
        return error_system(
            error, errno,
            "cannot trace the workload (csbx needs ptrace: set kernel.yama.ptrace_scope to 2 or "
            "less, and allow ptrace in any seccomp or AppArmor profile that csbx runs under)");
    platform.spawner = host_pid;
    return 0;
}

int platform_await_spawner(struct error *error)
{
    struct call clone;
    if (!await_call(platform.spawner, SYS_clone, &clone, NULL))
        return error_set(error, ESRCH, "the workload's process ended while it was being set up");
    if (!platform.options.notify)
        return 0;
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, platform.spawner, 0);
    int listener =
        process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, (int)clone.arg[PREVIOUS_RESULT], 0);
    if (listener < 0)
        return error_system(error, errno, "cannot take the seccomp listener (try --platform=ptrace)");
    notify_start(listener);
    return 0;
}

/* At its first stop the siginfo has its pid as it sees it itself. */
static bool bring_to_exec(struct newborn *newborn)
{
    const pid_t pid = newborn->host_pid;
    uint64_t no_signals = 0;
    struct call exec;
    siginfo_t info;
    if (events_await_stop(pid) < 0 || !trace_or_kill(PTRACE_GETSIGINFO, pid, 0, &info))
        return false;
    newborn->pid = info.si_pid;
    return trace_or_kill(PTRACE_CONT, pid, 0, NULL) && await_call(pid, SYS_execve, &exec, NULL) &&
           trace_or_kill(PTRACE_SETSIGMASK, pid, sizeof(no_signals), &no_signals);
}

int platform_spawn(struct newborn *newborn, struct error *error)
{
    struct call clone;
    unsigned long child = 0;
    if (!platform.spawner || !trace_or_kill(PTRACE_CONT, platform.spawner, 0, NULL) ||
        !await_call(platform.spawner, SYS_clone, &clone, &child))
        return error_set(error, ESRCH,
                         "cannot start a process: the container's csbx-spawner has been killed");
    if (!child)
        return error_system(error, -(int)clone.arg[PREVIOUS_RESULT], "cannot start a process");
    newborn->host_pid = (pid_t)child;
    return bring_to_exec(newborn) ? 0 : error_set(error, ESRCH, "the process was killed while it was set up");
}

void platform_adopt(struct thread *thread, const struct newborn *newborn)
{
    thread_register(thread, newborn->host_pid, newborn->host_pid);
    fd_injection_reset(thread);
    thread->state = THREAD_STOPPED;
    if (thread_ptrace(thread, PTRACE_GETREGS, 0, &thread->registers))
        thread->call = registers_call(&thread->registers);
}

void platform_make_idle(struct thread *thread)
{
    struct call stub = platform_exec_call(thread->call.arg[NEWBORN_EMPTY], thread->call.arg[NEWBORN_ROOM]);
    thread->idle = true;
    thread_redirect(thread, &stub);
}
