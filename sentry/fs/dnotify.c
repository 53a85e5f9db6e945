#include "sentry/fs/dnotify.h"

#include <errno.h>
#include <sys/inotify.h>

#include "base/memory.h"
#include "sentry/fs/inotify.h"
#include "sentry/kernel/file_owner.h"

struct request {
    struct file_dependent dependent;
    struct file *folder, *events;
    struct waiter waiter;
    struct loop_job delivery;
    bool repeats;
};

static void end_request(struct file_dependent *dependent)
{
    struct request *request = container_of(dependent, struct request, dependent);
    list_remove(&dependent->link);
    waiter_remove(&request->waiter);
    loop_cancel(&request->delivery);
    file_put(request->events);
    memory_free(request);
}

static void deliver(struct loop_job *job)
{
    struct request *request = container_of(job, struct request, delivery);
    inotify_discard_events(request->events);
    file_owner_signal(file_owner_find(request->folder), EVENTS_READABLE | EPOLLMSG);
    if (!request->repeats)
        end_request(&request->dependent);
}

static void on_event(struct waiter *waiter, uint32_t events)
{
    loop_defer(&container_of(waiter, struct request, waiter)->delivery);
}

static uint32_t inotify_mask(unsigned mask)
{
    return (mask & DN_ACCESS ? IN_ACCESS : 0) | (mask & DN_MODIFY ? IN_MODIFY : 0) |
           (mask & DN_ATTRIB ? IN_ATTRIB : 0) | (mask & DN_CREATE ? IN_CREATE | IN_MOVED_TO : 0) |
           (mask & DN_DELETE ? IN_DELETE | IN_MOVED_FROM : 0) | (mask & DN_RENAME ? IN_MOVE : 0);
}

static int begin_request(struct task *task, struct file *folder, struct request **out)
{
    struct request *request = memory_alloc(sizeof(*request));
    int err = request ? inotify_file_create(&task->caller, 0, &request->events) : -ENOMEM;
    if (err) {
        memory_free(request);
        return err;
    }
    request->folder = folder;
    request->dependent.file_closed = end_request;
    request->waiter = (struct waiter){.events = EVENTS_READABLE, .wake = on_event};
    request->delivery.run = deliver;
    list_append(&folder->dependents, &request->dependent.link);
    wait_queue_add(request->events->queue, &request->waiter);
    *out = request;
    return 0;
}

int dnotify_request(struct task *task, struct file *folder, int fd, unsigned mask)
{
    struct file_dependent *present = file_find_dependent(folder, end_request);
    if (!inotify_mask(mask)) {
        if (present)
            end_request(present);
        return 0;
    }
    if (!S_ISDIR(folder->inode->mode))
        return -ENOTDIR;
    struct file_owner *owner = file_owner_for_task(task, folder, fd);
    struct request *request = present ? container_of(present, struct request, dependent) : NULL;
    int err = !owner ? -ENOMEM : request ? 0 : begin_request(task, folder, &request);
    if (err)
        return err;
    request->repeats |= mask & DN_MULTISHOT;
    err = inotify_watch(request->events, &folder->path, inotify_mask(mask) | IN_MASK_ADD);
    return MIN(err, 0);
}
