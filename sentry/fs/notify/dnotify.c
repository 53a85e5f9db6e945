#include "sentry/fs/notify/dnotify.h"

#include <errno.h>
#include <sys/inotify.h>

#include "base/memory.h"
#include "sentry/fs/notify/inotify.h"
#include "sentry/kernel/file_owner.h"

struct request {
    struct file_dependent dependent;
    struct file *directory, *events;
    struct waiter waiter;
    struct loop_job tidying;
    unsigned wanted;     /* DN_ flags; none once a single event has been signalled */
    uint32_t moved_from; /* the cookie of the last name to leave the directory */
};

static void end_request(struct file_dependent *dependent)
{
    struct request *request = container_of(dependent, struct request, dependent);
    list_remove(&dependent->link);
    waiter_remove(&request->waiter);
    loop_cancel(&request->tidying);
    file_put(request->events);
    memory_free(request);
}

static void tidy(struct loop_job *job)
{
    struct request *request = container_of(job, struct request, tidying);
    inotify_discard_events(request->events);
    if (!request->wanted)
        end_request(&request->dependent);
}

static uint32_t inotify_mask(unsigned mask)
{
    return (mask & DN_ACCESS ? IN_ACCESS : 0) | (mask & DN_MODIFY ? IN_MODIFY : 0) |
           (mask & DN_ATTRIB ? IN_ATTRIB : 0) | (mask & DN_CREATE ? IN_CREATE | IN_MOVED_TO : 0) |
           (mask & DN_DELETE ? IN_DELETE | IN_MOVED_FROM : 0) | (mask & DN_RENAME ? IN_MOVE : 0);
}

/* The signal is sent at once, so that it is pending when the call that caused it returns. */
static void on_event(struct waiter *waiter, uint32_t events)
{
    struct request *request = container_of(waiter, struct request, waiter);
    const struct inotify_event *event = inotify_latest_event(request->events);
    bool renamed_within = event->mask & IN_MOVED_TO && event->cookie == request->moved_from;
    if (event->mask & IN_MOVED_FROM)
        request->moved_from = event->cookie;
    if (event->mask & inotify_mask(request->wanted & ~DN_RENAME) ||
        (renamed_within && request->wanted & DN_RENAME)) {
        file_owner_signal(file_owner_find(request->directory), EVENTS_READABLE | EPOLLMSG);
        request->wanted = request->wanted & DN_MULTISHOT ? request->wanted : 0;
    }
    loop_defer(&request->tidying);
}

static int begin_request(struct task *task, struct file *directory, struct request **out)
{
    struct request *request = memory_alloc(sizeof(*request));
    int err = request ? inotify_file_create(&task->caller, 0, &request->events) : -ENOMEM;
    if (err) {
        memory_free(request);
        return err;
    }
    request->directory = directory;
    request->dependent.file_closed = end_request;
    request->waiter = (struct waiter){.events = EVENTS_READABLE, .wake = on_event};
    request->tidying.run = tidy;
    list_append(&directory->dependents, &request->dependent.link);
    wait_queue_add(request->events->queue, &request->waiter);
    *out = request;
    return 0;
}

int dnotify_request(struct task *task, struct file *directory, int fd, unsigned mask)
{
    struct file_dependent *present = file_find_dependent(directory, end_request);
    if (!inotify_mask(mask)) {
        if (present)
            end_request(present);
        return 0;
    }
    if (!S_ISDIR(directory->inode->mode))
        return -ENOTDIR;
    struct file_owner *owner = file_owner_for_task(task, directory, fd);
    struct request *request = present ? container_of(present, struct request, dependent) : NULL;
    int err = !owner ? -ENOMEM : request ? 0 : begin_request(task, directory, &request);
    if (err)
        return err;
    request->wanted |= mask;
    err = inotify_watch(request->events, &directory->path, inotify_mask(mask) | IN_MASK_ADD);
    return MIN(err, 0);
}
