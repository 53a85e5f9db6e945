#include "sentry/vfs/epoll.h"

#include <errno.h>
#include <inttypes.h>

#include "base/memory.h"
#include "sentry/vfs/anonymous.h"

/* The most sets in a chain of sets that watch each other. It bounds the recursion of polling and waking. */
#define MAX_NESTING 5
/* The most edges that a check of the nesting follows. */
#define MAX_NESTING_STEPS 4096
#define MAX_EVENTS_PER_CALL 1024
#define MODE_FLAGS (EPOLLET | EPOLLONESHOT | EPOLLWAKEUP | EPOLLEXCLUSIVE)

struct epoll {
    struct map by_target;
    struct list items;
    struct list candidates; /* items that may be ready */
    struct wait_queue queue;
    uint64_t version;
    uint64_t woken_in; /* the last round of wake_set() */
};

struct item {
    struct epoll *set;
    struct file *target;
    int fd;
    struct epoll_event event;
    struct map_node node;
    struct list link, candidate_link;
    struct waiter waiter;
    struct file_dependent dependent;
};

static uint64_t item_hash(const struct file *target, int fd)
{
    return hash_number(target->id << 20 ^ (uint64_t)fd);
}

static struct item *find_item(const struct epoll *set, const struct file *target, int fd)
{
    map_for_each_match (item, &set->by_target, item_hash(target, fd), struct item, node)
        if (item->target == target && item->fd == fd)
            return item;
    return NULL;
}

static void item_destroy(struct item *item)
{
    map_remove(&item->set->by_target, &item->node);
    list_remove(&item->link);
    list_remove(&item->candidate_link);
    list_remove(&item->dependent.link);
    waiter_remove(&item->waiter);
    memory_free(item);
}

static void target_closed(struct file_dependent *dependent)
{
    item_destroy(container_of(dependent, struct item, dependent));
}

/*
 * The paths from one set up to another multiply with each level of nesting, so a wake-up visits each set only
 * once.
 */
static void wake_set(struct epoll *set)
{
    static uint64_t round;
    static unsigned depth;
    round += !depth;
    if (set->woken_in == round)
        return;
    set->woken_in = round;
    depth++;
    wait_queue_wake(&set->queue, EVENTS_READABLE);
    depth--;
}

static void item_wake(struct waiter *waiter, uint32_t events)
{
    struct item *item = container_of(waiter, struct item, waiter);
    if (!(item->event.events & ~MODE_FLAGS))
        return;
    if (list_empty(&item->candidate_link))
        list_append(&item->set->candidates, &item->candidate_link);
    wake_set(item->set);
}

static uint32_t item_poll(struct caller *caller, const struct item *item)
{
    return file_poll(caller, item->target) & item->event.events & ~MODE_FLAGS;
}

static void item_set_event(struct caller *caller, struct item *item, struct epoll_event event)
{
    item->event = event;
    item->event.events |= EPOLLERR | EPOLLHUP;
    item->waiter.events = item->event.events;
    item->waiter.exclusive = event.events & EPOLLEXCLUSIVE ? &item->set->queue : NULL;
    if (item_poll(caller, item))
        item_wake(&item->waiter, EVENTS_ALL);
}

/* The longest chain of sets from this one downwards or upwards. Too long if it meets `forbidden`. */
// NOLINTNEXTLINE(misc-no-recursion): the sets that exist are at maximum MAX_NESTING deep
static int chain_length(const struct epoll *set, bool upwards, const struct epoll *forbidden, int *steps)
{
    if (set == forbidden || ++*steps > MAX_NESTING_STEPS)
        return MAX_NESTING;
    int longest = 0;
    if (upwards) {
        list_for_each (waiter, &set->queue.waiters, struct waiter, link) {
            if (waiter->wake != item_wake)
                continue;
            int length = chain_length(container_of(waiter, struct item, waiter)->set, true, forbidden, steps);
            longest = MAX(longest, length);
        }
    } else {
        list_for_each (item, &set->items, struct item, link) {
            int length =
                file_is_epoll(item->target) ? chain_length(item->target->data, false, forbidden, steps) : 0;
            longest = MAX(longest, length);
        }
    }
    return longest + 1;
}

static int add_item(struct caller *caller, struct epoll *set, int fd, struct file *target,
                    struct epoll_event event)
{
    int steps = 0;
    if (file_is_epoll(target) &&
        chain_length(target->data, false, set, &steps) + chain_length(set, true, NULL, &steps) > MAX_NESTING)
        return -ELOOP;
    struct item *item = memory_alloc(sizeof(*item));
    if (!item)
        return -ENOMEM;
    *item = (struct item){set, target, fd, .waiter.wake = item_wake, .dependent.file_closed = target_closed};
    list_init(&item->candidate_link);
    list_init(&item->waiter.link);
    list_append(&set->items, &item->link);
    list_append(&target->dependents, &item->dependent.link);
    map_insert(&set->by_target, &item->node, item_hash(target, fd));
    if (target->queue)
        wait_queue_add(target->queue, &item->waiter);
    item_set_event(caller, item, event);
    return 0;
}

static int change_item(struct caller *caller, struct epoll *set, int operation, int fd, struct file *target,
                       struct epoll_event event)
{
    struct item *item = find_item(set, target, fd);
    if (operation == EPOLL_CTL_ADD)
        return item ? -EEXIST : add_item(caller, set, fd, target, event);
    if (operation != EPOLL_CTL_MOD && operation != EPOLL_CTL_DEL)
        return -EINVAL;
    if (!item)
        return -ENOENT;
    if (operation == EPOLL_CTL_DEL)
        item_destroy(item);
    else if (item->event.events & EPOLLEXCLUSIVE)
        return -EINVAL;
    else
        item_set_event(caller, item, event);
    return 0;
}

int epoll_control(struct caller *caller, struct file *epoll, int operation, int fd, struct file *target,
                  struct epoll_event event)
{
    const uint32_t exclusive_allows = EPOLLIN | EPOLLOUT | EPOLLERR | EPOLLHUP | (MODE_FLAGS & ~EPOLLONESHOT);
    if (!target->ops->poll)
        return -EPERM;
    if (epoll == target || !file_is_epoll(epoll))
        return -EINVAL;
    if (event.events & EPOLLEXCLUSIVE &&
        (operation != EPOLL_CTL_ADD || file_is_epoll(target) || event.events & ~exclusive_allows))
        return -EINVAL;

    int err = change_item(caller, epoll->data, operation, fd, target, event);
    ((struct epoll *)epoll->data)->version += !err;
    return err;
}

uint64_t epoll_version(const struct file *epoll)
{
    return ((const struct epoll *)epoll->data)->version;
}

/* A level-triggered item stays a candidate, but behind the others, so that a small buffer starves none. */
static void item_reported(struct item *item)
{
    list_remove(&item->candidate_link);
    if (item->event.events & EPOLLONESHOT)
        item->event.events &= MODE_FLAGS;
    else if (!(item->event.events & EPOLLET))
        list_append(&item->set->candidates, &item->candidate_link);
}

int epoll_collect(struct caller *caller, struct file *epoll, guest_address to, int maximum)
{
    static struct epoll_event events[MAX_EVENTS_PER_CALL];
    static struct item *reported[MAX_EVENTS_PER_CALL];
    struct epoll *set = epoll->data;
    int count = 0;
    list_for_each_safe (item, &set->candidates, struct item, candidate_link) {
        if (count == MIN(maximum, MAX_EVENTS_PER_CALL))
            break;
        events[count] = (struct epoll_event){item_poll(caller, item), item->event.data};
        if (events[count].events)
            reported[count++] = item;
        else
            list_remove(&item->candidate_link);
    }
    if (guest_write(caller->memory, to, events, (size_t)count * sizeof(*events)))
        return -EFAULT;
    for (int i = 0; i < count; i++)
        item_reported(reported[i]);
    return count;
}

static uint32_t epoll_poll(struct caller *caller, struct file *file)
{
    struct epoll *set = file->data;
    list_for_each_safe (item, &set->candidates, struct item, candidate_link) {
        if (item_poll(caller, item))
            return EVENTS_READABLE;
        list_remove(&item->candidate_link);
    }
    return 0;
}

static void epoll_describe(struct file *file, struct buffer *out)
{
    struct epoll *set = file->data;
    list_for_each (item, &set->items, struct item, link)
        buffer_printf(out, "tfd: %8d events: %8x data: %16" PRIx64 "\n", item->fd, item->event.events,
                      (uint64_t)item->event.data.u64);
}

static void epoll_release(struct file *file)
{
    struct epoll *set = file->data;
    list_for_each_safe (item, &set->items, struct item, link)
        item_destroy(item);
    map_destroy(&set->by_target);
    memory_free(set);
}

static const struct file_ops epoll_ops = {
    .seek = file_seek_nowhere,
    .poll = epoll_poll,
    .describe = epoll_describe,
    .release = epoll_release,
};

bool file_is_epoll(const struct file *file)
{
    return file->ops == &epoll_ops;
}

struct file *epoll_file_create(struct caller *caller)
{
    struct file *file =
        anonymous_file_with_data(caller, "anon_inode:[eventpoll]", O_RDWR, &epoll_ops, sizeof(struct epoll));
    if (!file)
        return NULL;
    struct epoll *set = file->data;
    list_init(&set->items);
    list_init(&set->candidates);
    wait_queue_init(&set->queue);
    file->queue = &set->queue;
    return file;
}
