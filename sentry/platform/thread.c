/* The table of threads, and the ways in which a call ends or waits. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/log.h"
#include "sentry/arch/registers.h"
#include "sentry/platform/fastpath.h"
#include "sentry/platform/watch_state.h"

struct platform platform;

static ssize_t copy_memory(struct guest_memory *memory, enum guest_direction direction, struct iovec local,
                           const struct guest_range *ranges, size_t count)
{
    struct thread *thread = container_of(memory, struct thread, memory);
    ssize_t moved;
    if (fast_copy(thread, direction, local, ranges, count, &moved))
        return moved;
    /* Only a lost thread's tid can have come to mean another process: see thread_note_event(). */
    if (thread->state == THREAD_LOST)
        return -EFAULT;
    platform.callbacks->before_copy(local.iov_len);
    pid_t tid = thread->host_tid;
    const struct iovec *remote = (const void *)ranges;
    moved = direction == TO_GUEST ? process_vm_writev(tid, &local, 1, remote, count, 0)
                                  : process_vm_readv(tid, &local, 1, remote, count, 0);
    return moved > 0 ? moved : -EFAULT;
}

struct thread *thread_find(pid_t host_tid)
{
    return map_first(&platform.threads, hash_number((uint64_t)host_tid), struct thread, node);
}

void thread_register(struct thread *thread, pid_t host_tid, pid_t host_pid)
{
    thread->host_tid = host_tid;
    thread->host_pid = host_pid;
    thread->memory.copy = copy_memory;
    list_init(&thread->held_link);
    list_init(&thread->narrowed_link);
    map_insert(&platform.threads, &thread->node, hash_number((uint64_t)host_tid));
}

void thread_renumber(struct thread *thread, pid_t host_pid)
{
    map_remove(&platform.threads, &thread->node);
    thread->host_tid = thread->host_pid = host_pid;
    map_insert(&platform.threads, &thread->node, hash_number((uint64_t)host_pid));
}

void thread_unregister(struct thread *thread)
{
    map_remove(&platform.threads, &thread->node);
    list_remove(&thread->held_link);
    list_remove(&thread->narrowed_link);
    scheduling_hints_ended(thread);
}

void thread_set_cloning(struct thread *thread, bool cloning)
{
    if (thread->cloning == cloning)
        return;
    thread->cloning = cloning;
    if (cloning)
        platform.cloning++;
    else if (!--platform.cloning)
        events_kill_unclaimed();
}

void thread_enter_call(struct thread *thread, const struct call *call, enum thread_state state)
{
    bool again = thread->state == THREAD_INTERRUPTED && !memcmp(call, &thread->call, sizeof(*call));
    thread_set_cloning(thread, false);
    placement_restore(thread);
    if (state != THREAD_POLLED)
        scheduling_hints_arrived(thread);
    thread->call = *call;
    thread->state = state;
    platform.callbacks->call(thread, again);
}

/*
 * An exit frees the tid, and a sibling's exec takes over the leader's. Neither a parked call nor a stop that
 * is still in the queue may then act on it.
 */
void thread_note_event(pid_t host_tid, int status)
{
    struct thread *thread = thread_find(host_tid);
    if (thread &&
        (!WIFSTOPPED(status) || (status >> 16 == PTRACE_EVENT_EXEC && thread->exec_tid != host_tid)))
        thread->state = THREAD_LOST;
}

void thread_kill_for(pid_t host_tid, const char *cause, int err)
{
    struct thread *thread = thread_find(host_tid);
    if (thread)
        platform.callbacks->failed(thread, cause, err);
    else
        log_error("killed a new process: %s", cause);
    kill(host_tid, SIGKILL);
}

bool trace_or_kill(enum __ptrace_request request, pid_t host_tid, uintptr_t address, void *data)
{
    if (!ptrace(request, host_tid, address, data))
        return true;
    /* Memory may be short, or the registers ones that no tracer may set. It would stay stopped for good. */
    if (errno != ESRCH)
        thread_kill_for(host_tid, "the host refused to trace it", -errno);
    return false;
}

bool thread_ptrace(struct thread *thread, enum __ptrace_request request, uintptr_t address, void *data)
{
    if (thread->state == THREAD_LOST)
        return false;
    /* Any stop uses up an interrupt, so a held thread needs another each time that it is let go. */
    if (platform.holding && request == PTRACE_CONT)
        ptrace(PTRACE_INTERRUPT, thread->host_tid, 0, NULL);
    if (!trace_or_kill(request, thread->host_tid, address, data))
        thread->state = THREAD_LOST;
    return thread->state != THREAD_LOST;
}

bool thread_resume(struct thread *thread, enum __ptrace_request request, int signal)
{
    return thread->watched ? watch_resume(thread, request, signal) : thread_run(thread, request, signal);
}

bool thread_run(struct thread *thread, enum __ptrace_request request, int signal)
{
    if (thread->fast.slot && poller_wants_processor())
        placement_narrow(thread, PLACE_ELSEWHERE);
    else if (scheduling_hints_release(thread) == PLACE_HERE && scheduling_hints_follow())
        placement_narrow(thread, PLACE_HERE);
    bool resumed = thread_ptrace(thread, request, 0, (void *)(long)signal);
    placement_restore(thread);
    return resumed;
}

bool thread_is_stopped(const struct thread *thread)
{
    return thread->state == THREAD_STOPPED;
}

bool thread_in_killable_wait(const struct thread *thread)
{
    return thread->state == THREAD_NOTIFIED;
}

void thread_set_result(struct thread *thread, long result)
{
    registers own = thread->registers;
    if (is_restart_code(result))
        registers_set_result(&own, result);
    else
        registers_finish_call(&own, result);
    if (thread_ptrace(thread, PTRACE_SETREGS, 0, &own))
        thread->state = is_restart_code(result) ? THREAD_INTERRUPTED : THREAD_RUNNING;
}

/* The tracer gives it the result at the stop that this causes. */
static void wake_sleeper(struct thread *thread, long result)
{
    thread->result = result;
    thread->state = THREAD_WAKING;
    thread_ptrace(thread, PTRACE_INTERRUPT, 0, NULL);
}

void thread_expect_signal(struct thread *thread)
{
    thread->signal_expected = true;
}

void thread_return(struct thread *thread, long result)
{
    fast_answer(thread, result);
    if (thread->state == THREAD_POLLED) {
        thread->state = THREAD_RUNNING;
        tracer_resume_postponed(thread);
    } else if (thread->state == THREAD_NOTIFIED) {
        thread->state = THREAD_RUNNING;
        notify_reply(thread, result);
    } else if (thread->state == THREAD_SLEEPING) {
        wake_sleeper(thread, result);
    } else {
        thread_set_result(thread, result);
        inject_release(thread);
    }
}

void thread_repeat_result(struct thread *thread, enum thread_state arrival, long result)
{
    if (arrival == THREAD_NOTIFIED) {
        notify_reply(thread, result);
        return;
    }
    registers_finish_call(&thread->registers, result);
    if (thread_ptrace(thread, PTRACE_SETREGS, 0, &thread->registers))
        thread_resume(thread, PTRACE_CONT, 0);
}

static bool is_clone(const struct call *call)
{
    return call->number == SYS_clone || call->number == SYS_fork || call->number == SYS_vfork;
}

static void run_on_host(struct thread *thread, const struct call *call, bool watch_end)
{
    registers changed = thread->registers;
    thread->rewritten = call != &thread->call;
    registers_set_call(&changed, call);
    if (thread->rewritten && !thread_ptrace(thread, PTRACE_SETREGS, 0, &changed))
        return;
    thread_set_cloning(thread, is_clone(call));
    if (call->number == SYS_execveat)
        thread_find(thread->host_pid)->exec_tid = thread->host_tid;
    if (thread_resume(thread, watch_end ? PTRACE_SYSCALL : PTRACE_CONT, 0))
        thread->state = watch_end ? THREAD_REDIRECTED : THREAD_RUNNING;
}

void thread_continue(struct thread *thread)
{
    if (thread->state != THREAD_NOTIFIED) {
        run_on_host(thread, &thread->call, platform.options.report_results);
        return;
    }
    thread->state = THREAD_RUNNING;
    thread->rewritten = false;
    thread_set_cloning(thread, is_clone(&thread->call));
    if (thread->cloning && scheduling_hints_follow())
        placement_narrow(thread, PLACE_HERE);
    notify_continue(thread);
    placement_restore(thread);
}

void thread_redirect(struct thread *thread, const struct call *instead)
{
    run_on_host(thread, instead, true);
}

void thread_interrupt_host_call(struct thread *thread)
{
    thread_ptrace(thread, PTRACE_INTERRUPT, 0, NULL);
}

void thread_hold(struct thread *thread)
{
    if (thread->state != THREAD_STOPPED)
        thread_ptrace(thread, PTRACE_INTERRUPT, 0, NULL);
}

bool platform_is_holding(void)
{
    return platform.holding;
}

struct call platform_exec_call(guest_address empty, guest_address argv)
{
    return (struct call){SYS_execveat, {GUEST_FD_STUB, empty, argv, 0, AT_EMPTY_PATH}, 0};
}

bool thread_park(struct thread *thread, guest_address signal_mask)
{
    if (thread->state == THREAD_BORROWED) {
        inject_repeat_call(thread, THREAD_INTERRUPTED);
        return false;
    }
    if (thread->state == THREAD_POLLED) {
        if (fast_wait(thread))
            return true;
        fast_request_notification(thread);
        tracer_resume_postponed(thread);
        return false;
    }
    fast_park(thread);
    scheduling_hints_waits(thread);
    /*
     * Left at its ptrace stop, the thread would be passed over for signals, and could not take a temporary
     * mask.
     */
    if (thread->state == THREAD_STOPPED) {
        struct call sleep = {signal_mask ? SYS_rt_sigsuspend : SYS_pause, {signal_mask, sizeof(uint64_t)}, 0};
        run_on_host(thread, &sleep, false);
        scheduling_hints_ended(thread);
        if (thread->state != THREAD_LOST)
            thread->state = THREAD_SLEEPING;
    }
    return true;
}

bool thread_restarts_sleep(const struct thread *thread, long number)
{
    return (thread->state == THREAD_SLEEPING || thread->state == THREAD_WAKING) && !thread->watched &&
           (number == SYS_pause || number == SYS_rt_sigsuspend);
}

void thread_interrupt(struct thread *thread, long restart_code)
{
    if (thread->state == THREAD_SLEEPING) {
        wake_sleeper(thread, restart_code);
        return;
    }
    if (thread->state == THREAD_POLLED) {
        fast_request_notification(thread);
        return;
    }
    /* The host acts on a restart code only on its way to a signal or a stop. Else the guest would get it. */
    if (thread_ptrace(thread, PTRACE_INTERRUPT, 0, NULL)) {
        thread->state = THREAD_INTERRUPTED;
        notify_reply(thread, restart_code);
    }
}
