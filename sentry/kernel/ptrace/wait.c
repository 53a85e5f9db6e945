#include "sentry/kernel/ptrace/wait.h"

#include <sys/syscall.h>

#include "sentry/kernel/call.h"

static bool is_named(const struct wait_request *request, pid_t tid, const struct process *process)
{
    return request->kind == P_ALL || request->id == (request->kind == P_PID ? tid : process->group);
}

static bool matches(const struct task *waiter, const struct wait_request *request,
                    const struct tracee *tracee)
{
    return is_named(request, tracee->tid, tracee->process) && (tracee->task || request->options & WEXITED) &&
           (!(request->options & __WNOTHREAD) || tracee->tracer == waiter);
}

/* A ptrace stop is reported whatever the options are. That of a tracee that has been killed is over. */
struct tracee *ptrace_find_news(const struct task *waiter, const struct wait_request *request)
{
    list_for_each (tracee, &waiter->process->tracees, struct tracee, link)
        if (tracee->has_news && (!tracee->task || !tracee->process->was_killed) &&
            matches(waiter, request, tracee))
            return tracee;
    return NULL;
}

bool ptrace_may_have_news(const struct task *waiter, const struct wait_request *request)
{
    list_for_each (tracee, &waiter->process->tracees, struct tracee, link)
        if (matches(waiter, request, tracee))
            return true;
    return false;
}

bool ptrace_host_may_have_news(const struct task *waiter, const struct wait_request *request)
{
    list_for_each (child, &waiter->process->children, struct process, sibling) {
        const struct task *leader = process_leader(child);
        bool is_tracee = leader && leader->tracee && leader->tracee->tracer->process == waiter->process;
        if ((!is_tracee || request->options & WCONTINUED) && is_named(request, child->pid, child) &&
            process_exists(child))
            return true;
    }
    return false;
}

bool tracee_is_child_of_tracer(const struct tracee *tracee)
{
    return tracee->tid == tracee->process->pid && tracee->process->parent == tracee->tracer->process;
}

void tracee_collect(struct tracee *tracee)
{
    tracee->has_news = false;
    if (!tracee->task)
        tracee_detach(tracee, 0);
}

void ptrace_wake_waiters(struct process *process)
{
    if (!process_leader(process) || !process_leader(process)->thread.watched)
        return;
    list_for_each (task, &process->tasks, struct task, link) {
        if (task->thread.call.number != SYS_wait4 && task->thread.call.number != SYS_waitid)
            continue;
        if (task->thread.state == THREAD_REDIRECTED)
            thread_interrupt_host_call(&task->thread);
        else
            call_wake(task);
    }
}
