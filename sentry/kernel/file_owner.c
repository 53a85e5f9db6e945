#include "sentry/kernel/file_owner.h"

#include <errno.h>

#include "base/memory.h"
#include "sentry/kernel/signals.h"

static size_t owner_count;

static bool may_signal(const struct file_owner *owner, const struct process *process)
{
    return !owner->setter.effective || signal_ids_match(&owner->setter, &process_creds(process)->user);
}

static void signal_target(const struct file_owner *owner, struct process *process, struct task *task,
                          uint32_t events)
{
    if (!process || !may_signal(owner, process))
        return;
    /*
     * Only the kernel may use the POLL_ codes, so the signal travels as SI_SIGIO and is corrected on
     * delivery.
     */
    siginfo_t info = {.si_signo = owner->signal ? owner->signal : SIGIO, .si_code = SI_SIGIO};
    info.si_band = events & (EVENTS_READABLE | EVENTS_WRITABLE | EPOLLPRI | EPOLLERR | EPOLLHUP | EPOLLMSG);
    info.si_fd = owner->fd;
    if ((!owner->signal && !task) || signal_queue(process, task, &info))
        signal_send(process, SIGIO);
}

void file_owner_signal(const struct file_owner *owner, uint32_t events)
{
    if (!owner->target.pid)
        return;
    struct task *task = task_find(owner->target.pid);
    if (owner->target.type == F_OWNER_TID)
        signal_target(owner, task ? task->process : NULL, task, events);
    else if (owner->target.type == F_OWNER_PID)
        signal_target(owner, process_find(owner->target.pid), NULL, events);
    else
        list_for_each (process, &kernel.processes, struct process, link)
            if (process->group == owner->target.pid)
                signal_target(owner, process, NULL, events);
}

bool file_owner_hears_events(const struct file *file)
{
    mode_t mode = file->inode->mode;
    return file->queue && (S_ISFIFO(mode) || S_ISSOCK(mode) || S_ISCHR(mode) || file->ops->signals_owner);
}

static void on_file_event(struct waiter *waiter, uint32_t events)
{
    const struct file_owner *owner = container_of(waiter, struct file_owner, waiter);
    const struct file *file = owner->file;
    events &=
        ~((file_is_readable(file) ? 0 : EVENTS_READABLE) | (file_is_writable(file) ? 0 : EVENTS_WRITABLE));
    if (file->flags & O_ASYNC && events)
        file_owner_signal(owner, events);
}

static void on_file_closed(struct file_dependent *dependent)
{
    struct file_owner *owner = container_of(dependent, struct file_owner, dependent);
    waiter_remove(&owner->waiter);
    list_remove(&dependent->link);
    memory_free(owner);
    owner_count--;
}

bool file_owner_exists(void)
{
    return owner_count;
}

struct file_owner *file_owner_find(const struct file *file)
{
    struct file_dependent *dependent = file_find_dependent(file, on_file_closed);
    return dependent ? container_of(dependent, struct file_owner, dependent) : NULL;
}

struct file_owner *file_owner_get(struct file *file)
{
    struct file_owner *owner = file_owner_find(file);
    if (owner || !(owner = memory_alloc(sizeof(*owner))))
        return owner;
    owner_count++;
    owner->file = file;
    owner->waiter = (struct waiter){LIST_INIT(owner->waiter.link),
                                    EVENTS_READABLE | EVENTS_WRITABLE | EPOLLPRI, .wake = on_file_event};
    owner->dependent.file_closed = on_file_closed;
    list_append(&file->dependents, &owner->dependent.link);
    if (file_owner_hears_events(file))
        wait_queue_add(file->queue, &owner->waiter);
    return owner;
}

int file_owner_set(struct task *task, struct file *file, struct f_owner_ex target)
{
    if (target.type != F_OWNER_TID && target.type != F_OWNER_PID && target.type != F_OWNER_PGRP)
        return -EINVAL;
    if (target.pid && !task_find(target.pid) && !process_find(target.pid) &&
        !process_group_member(target.pid))
        return -ESRCH;
    struct file_owner *owner = file_owner_get(file);
    if (!owner)
        return -ENOMEM;
    owner->target = target;
    owner->setter = task->caller.creds.user;
    return 0;
}

struct file_owner *file_owner_for_task(struct task *task, struct file *file, int fd)
{
    struct file_owner *owner = file_owner_get(file);
    if (!owner)
        return NULL;
    if (!owner->target.pid)
        file_owner_set(task, file, (struct f_owner_ex){F_OWNER_PID, task->process->pid});
    owner->fd = fd;
    return owner;
}
