#include "sentry/vfs/lock.h"

#include <errno.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/memory.h"

#define MAX_RANGES 65536
/* As in Linux, a longer cycle of waiters goes unnoticed. */
#define MAX_DEADLOCK_STEPS 10

struct range {
    struct list link;
    off_t first, last;
    short type;
};

/* All the locks of one kind that one owner has on one inode. Its ranges are in order and do not overlap. */
struct holder {
    struct list link;
    const void *owner;
    bool whole_file;
    pid_t pid;
    int host_fd;
    struct list ranges;
};

struct locks {
    struct attachment attachment;
    struct list link;
    const struct inode *inode;
    struct list holders;
};

struct lock_wait {
    struct list link;
    const void *owner, *blocker;
};

struct wait_queue lock_released = WAIT_QUEUE_INIT(lock_released);
static struct list locked_inodes = LIST_INIT(locked_inodes);
static struct list waits = LIST_INIT(waits);
static size_t range_count;

static struct locks *locks_of(const struct inode *inode)
{
    struct attachment *attachment = inode_attachment(inode, ATTACHED_LOCKS);
    return attachment ? container_of(attachment, struct locks, attachment) : NULL;
}

static struct holder *find_holder(const struct inode *inode, const void *owner, bool whole_file)
{
    struct locks *locks = locks_of(inode);
    if (locks)
        list_for_each (holder, &locks->holders, struct holder, link)
            if (holder->owner == owner && holder->whole_file == whole_file)
                return holder;
    return NULL;
}

static struct range *range_create(void)
{
    struct range *range = memory_alloc(sizeof(*range));
    if (range) {
        list_init(&range->link);
        range_count++;
    }
    return range;
}

static void range_destroy(struct range *range)
{
    if (!range)
        return;
    list_remove(&range->link);
    memory_free(range);
    range_count--;
}

static void holder_destroy(struct inode *inode, struct holder *holder)
{
    struct locks *locks = locks_of(inode);
    list_for_each_safe (range, &holder->ranges, struct range, link)
        range_destroy(range);
    fd_close(&holder->host_fd);
    list_remove(&holder->link);
    memory_free(holder);
    if (list_empty(&locks->holders)) {
        inode_detach(inode, &locks->attachment);
        list_remove(&locks->link);
        memory_free(locks);
        inode_put(inode);
    }
}

static struct holder *holder_create(struct inode *inode, const struct lock_request *request)
{
    struct holder *holder = memory_alloc(sizeof(*holder));
    struct locks *locks = locks_of(inode);
    if (holder && !locks && (locks = memory_alloc(sizeof(*locks)))) {
        locks->inode = inode;
        list_append(&locked_inodes, &locks->link);
        list_init(&locks->holders);
        inode_attach(inode_get(inode), &locks->attachment, ATTACHED_LOCKS);
    }
    if (!holder || !locks) {
        memory_free(holder);
        return NULL;
    }
    *holder = (struct holder){.owner = request->owner, .whole_file = request->whole_file, .host_fd = -1};
    list_init(&holder->ranges);
    list_append(&locks->holders, &holder->link);
    return holder;
}

static const struct range *find_conflict(const struct inode *inode, const struct lock_request *request,
                                         const struct holder **by)
{
    struct locks *locks = locks_of(inode);
    if (!locks || request->type == F_UNLCK)
        return NULL;
    list_for_each (holder, &locks->holders, struct holder, link) {
        if (holder->owner == request->owner || holder->whole_file != request->whole_file)
            continue;
        *by = holder;
        list_for_each (range, &holder->ranges, struct range, link)
            if (range->first <= request->last && request->first <= range->last &&
                (range->type == F_WRLCK || request->type == F_WRLCK))
                return range;
    }
    return NULL;
}

/* Takes the request's span out of the holder's ranges. Uses up `*spare` if one has to be split. */
static void carve(struct holder *holder, const struct lock_request *request, struct range **spare)
{
    list_for_each_safe (range, &holder->ranges, struct range, link) {
        if (range->last < request->first || range->first > request->last)
            continue;
        if (range->first < request->first && range->last > request->last) {
            **spare = (struct range){.first = request->last + 1, .last = range->last, .type = range->type};
            list_prepend(&range->link, &(*spare)->link);
            *spare = NULL;
            range->last = request->first - 1;
            return;
        }
        if (range->first < request->first)
            range->last = request->first - 1;
        else if (range->last > request->last)
            range->first = request->last + 1;
        else
            range_destroy(range);
    }
}

/* `added` overlaps nothing. Neighbours of its type that touch it become part of it. */
static void insert(struct holder *holder, struct range *added)
{
    struct list *position = &holder->ranges;
    list_for_each_safe (range, &holder->ranges, struct range, link) {
        if (range->type == added->type &&
            (range->last == added->first - 1 || range->first - 1 == added->last)) {
            added->first = MIN(added->first, range->first);
            added->last = MAX(added->last, range->last);
            range_destroy(range);
        } else if (range->first > added->last) {
            position = &range->link;
            break;
        }
    }
    list_append(position, &added->link);
}

static struct flock host_form(const struct lock_request *request)
{
    return (struct flock){.l_type = request->type,
                          .l_start = request->first,
                          .l_len = request->last == INT64_MAX ? 0 : request->last - request->first + 1};
}

static int set_on_host(struct file *file, struct holder *holder, const struct lock_request *request)
{
    if (!file->ops->lock_handle)
        return 0;
    if (holder->host_fd < 0)
        holder->host_fd = file->ops->lock_handle(file);
    if (holder->host_fd < 0)
        return -ENOLCK;
    struct flock lock = host_form(request);
    int operation = request->type == F_RDLCK ? LOCK_SH : request->type == F_WRLCK ? LOCK_EX : LOCK_UN;
    return (int)errno_result(request->whole_file ? flock(holder->host_fd, operation | LOCK_NB)
                                                 : fcntl(holder->host_fd, F_OFD_SETLK, &lock));
}

static int change_holder(struct file *file, struct holder *holder, const struct lock_request *request)
{
    /* At the bound an unlock still works, though it may split a range. */
    if (range_count >= MAX_RANGES + (request->type == F_UNLCK ? 2 : 0))
        return -ENOLCK;
    struct range *added = range_create(), *spare = range_create();
    int err = added && spare ? set_on_host(file, holder, request) : -ENOLCK;
    if (!err) {
        carve(holder, request, &spare);
        holder->pid = request->pid;
        wait_queue_wake(&lock_released, EVENTS_ALL);
    }
    if (!err && request->type != F_UNLCK) {
        *added = (struct range){.first = request->first, .last = request->last, .type = request->type};
        insert(holder, added);
    } else {
        range_destroy(added);
    }
    range_destroy(spare);
    return err;
}

static void release_holder(struct inode *inode, struct holder *holder)
{
    if (!holder)
        return;
    holder_destroy(inode, holder);
    wait_queue_wake(&lock_released, EVENTS_ALL);
}

int lock_set(struct file *file, const struct lock_request *request, const void **blocker)
{
    struct inode *inode = file->inode;
    struct holder *holder = find_holder(inode, request->owner, request->whole_file);
    const struct holder *other;
    *blocker = NULL;
    if (find_conflict(inode, request, &other)) {
        *blocker = other->owner;
        /* Converting a flock gives up the old lock first, or two readers that both upgrade would deadlock. */
        if (request->whole_file)
            release_holder(inode, holder);
        return -EAGAIN;
    }
    if (request->type == F_UNLCK && (!holder || (!request->first && request->last == INT64_MAX))) {
        release_holder(inode, holder);
        return 0;
    }
    if (!holder && !(holder = holder_create(inode, request)))
        return -ENOLCK;
    int err = change_holder(file, holder, request);
    if (list_empty(&holder->ranges))
        holder_destroy(inode, holder);
    else if (err && request->whole_file)
        release_holder(inode, holder);
    return err;
}

static int test_on_host(struct file *file, struct lock_request *request)
{
    const struct holder *holder = find_holder(file->inode, request->owner, false);
    AUTO_CLOSE int borrowed = holder ? -1 : file->ops->lock_handle(file);
    struct flock lock = host_form(request);
    if (fcntl(holder ? holder->host_fd : borrowed, F_OFD_GETLK, &lock))
        return -ENOLCK;
    request->type = lock.l_type;
    request->first = lock.l_start;
    request->last = lock.l_len ? lock.l_start + lock.l_len - 1 : INT64_MAX;
    request->pid = MIN(lock.l_pid, 0);
    return 0;
}

int lock_test(struct file *file, struct lock_request *request)
{
    const struct holder *holder;
    const struct range *range = find_conflict(file->inode, request, &holder);
    if (range)
        *request =
            (struct lock_request){holder->owner, false, holder->pid, range->type, range->first, range->last};
    else if (file->ops->lock_handle)
        return test_on_host(file, request);
    else
        request->type = F_UNLCK;
    return 0;
}

bool lock_is_uncontended(const struct file *file, const void *owner, size_t count)
{
    const struct locks *locks = locks_of(file->inode);
    if (locks)
        list_for_each (holder, &locks->holders, struct holder, link)
            if (holder->owner != owner)
                return false;
    return !file->ops->lock_handle && list_empty(&lock_released.waiters) &&
           range_count + 2 * count < MAX_RANGES;
}

void lock_release_all(struct inode *inode, const void *owner)
{
    release_holder(inode, find_holder(inode, owner, false));
    release_holder(inode, find_holder(inode, owner, true));
}

void lock_visit_all(lock_visitor *visit, void *context)
{
    list_for_each (locks, &locked_inodes, struct locks, link)
        list_for_each (holder, &locks->holders, struct holder, link)
            list_for_each (range, &holder->ranges, struct range, link)
                visit(context, locks->inode,
                      &(struct lock_request){holder->owner, holder->whole_file, holder->pid, range->type,
                                             range->first, range->last});
}

static const void *blocker_of(const void *owner)
{
    list_for_each (wait, &waits, struct lock_wait, link)
        if (wait->owner == owner)
            return wait->blocker;
    return NULL;
}

struct lock_wait *lock_wait_begin(const void *owner, const void *blocker, int *err)
{
    const void *next = blocker;
    for (int steps = 0; next && next != owner && steps < MAX_DEADLOCK_STEPS; steps++)
        next = blocker_of(next);
    struct lock_wait *wait = next == owner ? NULL : memory_alloc(sizeof(*wait));
    if (!wait) {
        *err = next == owner ? -EDEADLK : -ENOMEM;
        return NULL;
    }
    *wait = (struct lock_wait){.owner = owner, .blocker = blocker};
    list_append(&waits, &wait->link);
    return wait;
}

void lock_wait_end(void *wait)
{
    list_remove(&((struct lock_wait *)wait)->link);
    memory_free(wait);
}
