#include "sentry/fs/notify/inotify.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/loop.h"
#include "base/memory.h"
#include "sentry/fs/host_io.h"
#include "sentry/fs/hostfs/hostfs.h"
#include "sentry/vfs/anonymous.h"
#include "sentry/vfs/denial.h"
#include "sentry/vfs/watch.h"

/* The events that an overlay takes from the host. The VFS reports the guests' own opens and reads. */
#define OUTSIDE_CHANGES (IN_ALL_EVENTS & ~(IN_OPEN | IN_ACCESS | IN_CLOSE_NOWRITE))

struct instance {
    struct list link;
    struct list watches;
    struct map by_number;
    int last_number;
    struct list events;
    size_t event_count, event_bytes;
    struct wait_queue queue;
};

struct instance_watch {
    struct watch watch;
    struct instance *instance;
    struct list link;
    struct map_node node, host_node;
    int number;
    int host_number; /* 0 unless the host watches for us */
    uint32_t mask;
    struct denial_filter *filter;
};

struct queued_event {
    struct list link;
    size_t size;
    _Alignas(struct inotify_event) char record[];
};

static struct list instances = LIST_INIT(instances);
static size_t instance_count, watch_count;
static struct loop_watch host = {.fd = -1};
static struct map by_host_number;

static void enqueue(struct instance *instance, int number, uint32_t mask, uint32_t cookie, const char *name)
{
    struct inotify_event header = {.wd = number, .mask = mask, .cookie = cookie};
    if (instance->event_count >= INOTIFY_MAX_QUEUED_EVENTS) {
        header = (struct inotify_event){.wd = -1, .mask = IN_Q_OVERFLOW};
        name = NULL;
    }
    header.len = name ? (uint32_t)ROUND_UP(strlen(name) + 1, sizeof(header)) : 0;
    struct queued_event *event = memory_alloc(sizeof(*event) + sizeof(header) + header.len);
    if (!event)
        return;
    event->size = sizeof(header) + header.len;
    memcpy(event->record, &header, sizeof(header));
    if (name)
        memcpy(event->record + sizeof(header), name, strlen(name) + 1);

    const struct queued_event *last = container_of(instance->events.previous, struct queued_event, link);
    if (instance->event_count && last->size == event->size &&
        !memcmp(last->record, event->record, event->size)) {
        memory_free(event);
        return;
    }
    list_append(&instance->events, &event->link);
    instance->event_count++;
    instance->event_bytes += event->size;
    wait_queue_wake(&instance->queue, EVENTS_READABLE);
}

static void dequeue(struct instance *instance, struct queued_event *event)
{
    instance->event_count--;
    instance->event_bytes -= event->size;
    list_remove(&event->link);
    memory_free(event);
}

static struct instance_watch *first_on_host(int host_number)
{
    return map_first(&by_host_number, hash_number((uint64_t)host_number), struct instance_watch, host_node);
}

static void stop_watching_host(struct instance_watch *watch)
{
    if (!watch->host_number)
        return;
    map_remove(&by_host_number, &watch->host_node);
    if (!first_on_host(watch->host_number))
        inotify_rm_watch(host.fd, watch->host_number);
    watch->host_number = 0;
}

static void watch_destroy(struct instance_watch *watch)
{
    enqueue(watch->instance, watch->number, IN_IGNORED, 0, NULL);
    stop_watching_host(watch);
    map_remove(&watch->instance->by_number, &watch->node);
    list_remove(&watch->link);
    watch_remove(&watch->watch);
    memory_free(watch->filter);
    memory_free(watch);
    watch_count--;
}

static void on_event(struct watch *base, uint32_t mask, uint32_t cookie, const char *name)
{
    struct instance_watch *watch = container_of(base, struct instance_watch, watch);
    bool wanted =
        mask & ((watch->mask & IN_ALL_EVENTS) | IN_UNMOUNT) && !denial_filter_hides(watch->filter, name);
    if (wanted)
        enqueue(watch->instance, watch->number, mask, cookie, name);
    if ((wanted && watch->mask & IN_ONESHOT) || mask & (IN_DELETE_SELF | IN_IGNORED))
        watch_destroy(watch);
}

static void on_host_event(const struct inotify_event *event)
{
    struct map_node *node = map_find(&by_host_number, hash_number((uint64_t)event->wd));
    for (struct map_node *next; node; node = next) {
        next = map_find_next(node);
        struct instance_watch *watch = container_of(node, struct instance_watch, host_node);
        struct inode *inode = watch->watch.inode;
        const char *name = event->len ? event->name : NULL;
        if (!inode->ops->followed || (event->mask & OUTSIDE_CHANGES && inode->ops->followed(inode, name)))
            on_event(&watch->watch, event->mask, event->cookie, name);
        else if (event->mask & IN_IGNORED)
            stop_watching_host(watch);
    }
}

/* Also called before a guest reads or polls, so that it finds the events of what it has just done. */
static void drain_host(void)
{
    static _Alignas(struct inotify_event) char records[16 * KIB];
    for (int round = 0; host.fd >= 0 && round < 64; round++) {
        ssize_t size = read(host.fd, records, sizeof(records));
        if (size <= 0)
            return;
        for (size_t at = 0; at < (size_t)size;) {
            const struct inotify_event *event = (const void *)(records + at);
            at += sizeof(*event) + event->len;
            if (!(event->mask & IN_Q_OVERFLOW))
                on_host_event(event);
            else
                list_for_each (instance, &instances, struct instance, link)
                    enqueue(instance, -1, IN_Q_OVERFLOW, 0, NULL);
        }
    }
}

static void host_ready(struct loop_watch *watch, uint32_t events)
{
    drain_host();
}

/* Returns the host's watch descriptor, 0 if the file is not on the host, or -errno. */
static int watch_on_host(struct dentry *dentry, uint32_t mask)
{
    struct inode *inode = dentry->inode;
    if (inode->ops->followed) {
        dentry = inode->ops->followed(inode, S_ISDIR(inode->mode) ? "" : NULL);
        mask &= OUTSIDE_CHANGES;
    }
    if (!dentry || !dentry->inode->fs->host_backed)
        return 0;
    if (host.fd < 0) {
        host = (struct loop_watch){inotify_init1(IN_NONBLOCK | IN_CLOEXEC), host_ready};
        if (host.fd < 0 || loop_add(&host, EPOLLIN)) {
            fd_close(&host.fd);
            return -ENOSPC;
        }
    }
    if (mask & (IN_OPEN | IN_CLOSE_NOWRITE))
        hostfs_stop_versions();
    /* What happened before the watch must not be reported to it. */
    drain_host();
    int fd = dentry->inode->ops->host_handle(dentry);
    mask = (mask & (IN_ALL_EVENTS | IN_EXCL_UNLINK)) | IN_MASK_ADD | IN_DELETE_SELF;
    return fd < 0 ? fd : (int)errno_result(inotify_add_watch(host.fd, host_name(fd).text, mask));
}

static struct instance_watch *find_on_inode(const struct instance *instance, const struct inode *inode)
{
    struct list *head = watches_of(inode);
    if (head)
        list_for_each (watch, head, struct instance_watch, watch.link)
            if (watch->instance == instance)
                return watch;
    return NULL;
}

static struct instance_watch *watch_create(struct instance *instance, const struct path *path,
                                           int host_number)
{
    struct instance_watch *watch = memory_alloc(sizeof(*watch));
    if (!watch)
        return NULL;
    if (denial_filter_create(path, &watch->filter) || watch_add(&watch->watch, path->dentry->inode)) {
        memory_free(watch->filter);
        memory_free(watch);
        return NULL;
    }
    watch->watch.event = on_event;
    watch->instance = instance;
    watch->number = ++instance->last_number;
    watch->host_number = host_number;
    list_append(&instance->watches, &watch->link);
    map_insert(&instance->by_number, &watch->node, hash_number((uint64_t)watch->number));
    if (host_number)
        map_insert(&by_host_number, &watch->host_node, hash_number((uint64_t)host_number));
    watch_count++;
    return watch;
}

int inotify_watch(struct file *file, const struct path *path, uint32_t mask)
{
    struct instance *instance = file->data;
    struct inode *inode = path->dentry->inode;
    if (!find_on_inode(instance, inode) &&
        (watch_count == INOTIFY_MAX_WATCHES || instance->last_number == INT_MAX))
        return -ENOSPC;
    int host_number = watch_on_host(path->dentry, mask);
    if (host_number < 0)
        return host_number;

    struct instance_watch *watch = find_on_inode(instance, inode);
    if (watch && mask & IN_MASK_CREATE)
        return -EEXIST;
    if (!watch && !(watch = watch_create(instance, path, host_number)))
        return -ENOMEM;
    watch->mask = mask & IN_MASK_ADD ? watch->mask | mask : mask;
    watch->watch.ignores_unlinked = watch->mask & IN_EXCL_UNLINK;
    return watch->number;
}

int inotify_unwatch(struct file *file, int number)
{
    struct instance *instance = file->data;
    drain_host();
    struct instance_watch *watch =
        map_first(&instance->by_number, hash_number((uint64_t)number), struct instance_watch, node);
    if (!watch)
        return -EINVAL;
    watch_destroy(watch);
    return 0;
}

static ssize_t inotify_read(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    struct instance *instance = file->data;
    ssize_t done = 0;
    drain_host();
    list_for_each_safe (event, &instance->events, struct queued_event, link) {
        int err = event->size > io->left ? -EINVAL : io_put_all(io, event->record, event->size);
        if (err)
            return done ? done : err;
        done += (ssize_t)event->size;
        dequeue(instance, event);
    }
    return done ? done : -EAGAIN;
}

static uint32_t inotify_poll(struct caller *caller, struct file *file)
{
    return ((struct instance *)file->data)->event_count ? EVENTS_READABLE : 0;
}

static long inotify_ioctl(struct caller *caller, struct file *file, unsigned request, guest_address argument)
{
    drain_host();
    int queued = (int)((struct instance *)file->data)->event_bytes;
    return request == FIONREAD ? guest_write(caller->memory, argument, &queued, sizeof(queued)) : -ENOTTY;
}

static void inotify_describe(struct file *file, struct buffer *out)
{
    list_for_each (watch, &((struct instance *)file->data)->watches, struct instance_watch, link)
        buffer_printf(out, "inotify wd:%x ino:%" PRIx64 " sdev:%x mask:%x ignored_mask:0\n", watch->number,
                      watch->watch.inode->number, watch->watch.inode->device,
                      watch->mask & (IN_ALL_EVENTS | IN_ONESHOT | IN_EXCL_UNLINK));
}

const struct inotify_event *inotify_latest_event(const struct file *file)
{
    const struct instance *instance = file->data;
    return (const void *)container_of(instance->events.previous, struct queued_event, link)->record;
}

void inotify_discard_events(struct file *file)
{
    struct instance *instance = file->data;
    list_for_each_safe (event, &instance->events, struct queued_event, link)
        dequeue(instance, event);
}

static void inotify_release(struct file *file)
{
    struct instance *instance = file->data;
    list_for_each_safe (watch, &instance->watches, struct instance_watch, link)
        watch_destroy(watch);
    inotify_discard_events(file);
    map_destroy(&instance->by_number);
    list_remove(&instance->link);
    memory_free(instance);
    instance_count--;
}

static const struct file_ops inotify_ops = {
    .read = inotify_read,
    .seek = file_seek_nowhere,
    .poll = inotify_poll,
    .ioctl = inotify_ioctl,
    .describe = inotify_describe,
    .release = inotify_release,
    .signals_owner = true,
};

bool file_is_inotify(const struct file *file)
{
    return file->ops == &inotify_ops;
}

int inotify_file_create(struct caller *caller, int flags, struct file **out)
{
    if (instance_count == INOTIFY_MAX_INSTANCES)
        return -EMFILE;
    *out = anonymous_file_with_data(caller, "anon_inode:inotify", O_RDONLY | flags, &inotify_ops,
                                    sizeof(struct instance));
    if (!*out)
        return -ENOMEM;
    struct instance *instance = (*out)->data;
    list_init(&instance->watches);
    list_init(&instance->events);
    list_append(&instances, &instance->link);
    wait_queue_init(&instance->queue);
    (*out)->queue = &instance->queue;
    instance_count++;
    return 0;
}
