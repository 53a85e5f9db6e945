#include "sentry/kernel/leases.h"

#include <errno.h>

#include "base/memory.h"
#include "sentry/kernel/file_owner.h"
#include "sentry/kernel/park.h"

/* Nothing announces that a program outside has given up a lease. */
#define HOST_LEASE_POLL (100 * MILLISECOND)

struct lease {
    struct file_dependent dependent;
    struct list link;
    struct file *file;
    int type;
    int wanted; /* what an opener needs it to become; `type` while there is none */
    struct timer grace;
};

/* Woken when a lease has gone or weakened. */
static struct wait_queue lease_released = WAIT_QUEUE_INIT(lease_released);
/* Few programs take leases, so one list serves. */
static struct list leases = LIST_INIT(leases);

static void end_lease(struct file_dependent *dependent)
{
    struct lease *lease = container_of(dependent, struct lease, dependent);
    list_remove(&dependent->link);
    list_remove(&lease->link);
    loop_disarm(&lease->grace);
    memory_free(lease);
    wait_queue_wake(&lease_released, EVENTS_ALL);
}

static void change_type(struct lease *lease, int type)
{
    if (type == F_UNLCK) {
        end_lease(&lease->dependent);
        return;
    }
    if (lease->wanted == type || lease->wanted == lease->type) {
        lease->wanted = type;
        loop_disarm(&lease->grace);
    }
    lease->type = type;
    wait_queue_wake(&lease_released, EVENTS_ALL);
}

static void grace_ended(struct timer *timer)
{
    struct lease *lease = container_of(timer, struct lease, grace);
    change_type(lease, lease->wanted);
}

static struct lease *lease_of(const struct file *file)
{
    struct file_dependent *dependent = file_find_dependent(file, end_lease);
    return dependent ? container_of(dependent, struct lease, dependent) : NULL;
}

static int begin_lease(struct task *task, struct file *file, int fd, int type)
{
    struct file_owner *owner = file_owner_for_task(task, file, fd);
    struct lease *lease = owner ? memory_alloc(sizeof(*lease)) : NULL;
    if (!lease)
        return -ENOMEM;
    *lease = (struct lease){.dependent.file_closed = end_lease,
                            .file = file,
                            .type = type,
                            .wanted = type,
                            .grace.expire = grace_ended};
    list_append(&file->dependents, &lease->dependent.link);
    list_append(&leases, &lease->link);
    return 0;
}

int lease_set(struct task *task, struct file *file, int fd, int type)
{
    const struct inode *inode = file->inode;
    struct lease *lease = lease_of(file);
    if (task->caller.creds.user.filesystem != inode->uid && !creds_capable(&task->caller.creds, CAP_LEASE))
        return -EACCES;
    if (!S_ISREG(inode->mode) || inode->fs->host_backed ||
        (type != F_RDLCK && type != F_WRLCK && type != F_UNLCK))
        return -EINVAL;
    if (type == F_UNLCK ? !lease : type == F_RDLCK ? inode->writers > 0 : inode->open_files > 1)
        return -EAGAIN;
    if (!lease)
        return begin_lease(task, file, fd, type);
    if (type != F_UNLCK && lease->wanted == F_UNLCK)
        return -EAGAIN;
    change_type(lease, type);
    return 0;
}

int lease_get(const struct file *file)
{
    const struct lease *lease = lease_of(file);
    return lease ? lease->wanted : F_UNLCK;
}

long lease_wait(struct task *task)
{
    task_retry_after(task, HOST_LEASE_POLL);
    return task_wait(task, &lease_released, EVENTS_ALL, -ERESTARTSYS);
}

int lease_break(struct inode *inode, bool for_writing)
{
    int err = 0, wanted = for_writing ? F_UNLCK : F_RDLCK;
    list_for_each (lease, &leases, struct lease, link) {
        if (lease->file->inode != inode || lease->type == wanted)
            continue;
        err = -EAGAIN;
        if (lease->wanted == wanted || lease->wanted == F_UNLCK)
            continue;
        lease->wanted = wanted;
        loop_arm(&lease->grace, clock_now() + LEASE_BREAK_SECONDS * SECOND);
        file_owner_signal(file_owner_find(lease->file), EVENTS_READABLE | EPOLLMSG);
    }
    return err;
}
