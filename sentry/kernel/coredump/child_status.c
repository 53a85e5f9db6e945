#include "sentry/kernel/coredump/child_status.h"

#include <sys/wait.h>

#include "sentry/platform/watch.h"

void child_status_update_watch(struct process *parent)
{
    bool wanted = false;
    if (!parent)
        return;
    list_for_each (child, &parent->children, struct process, sibling)
        wanted = wanted || (child->dumped_core && process_exists(child));
    list_for_each (task, &parent->tasks, struct task, link) {
        if (wanted)
            thread_watch(&task->thread, WATCH_CHILD_STATUS);
        else
            thread_unwatch(&task->thread, WATCH_CHILD_STATUS);
    }
}

bool child_status_is_watched(const struct process *parent)
{
    if (parent)
        list_for_each (task, &parent->tasks, struct task, link)
            if (thread_may_be_in_unwatched_call(&task->thread))
                return false;
    return true;
}

bool child_status_has_core(pid_t pid)
{
    const struct process *process = process_find_record(pid);
    return process && process->zombie && WCOREDUMP(process->wait_status);
}
