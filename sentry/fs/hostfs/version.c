/*
 * Versions of host folders, kept by an inotify instance that guests' own watches have no part in. The host
 * queues an event before the call that caused it returns, so a walk that starts later finds it.
 */
#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/loop.h"
#include "sentry/fs/host_io.h"
#include "sentry/fs/hostfs/node.h"

/* Instances and watches are rationed among all the programs of a host's user. */
#define MOST_WATCHES 512
#define SPARE_INSTANCES 32
#define LIFETIME (2 * SECOND)

#define ZFS_SUPER_MAGIC 0x2fc12fc1

static int instance = -1;
static struct list watched = LIST_INIT(watched);
static struct map by_number;

static void expire(struct timer *timer);
static struct timer expiry = {.expire = expire};

/* Where every change passes through this kernel. */
static bool is_local(int fd)
{
    static const long types[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,      BTRFS_SUPER_MAGIC,
                                 F2FS_SUPER_MAGIC, ZFS_SUPER_MAGIC,      TMPFS_MAGIC,
                                 SQUASHFS_MAGIC,   EROFS_SUPER_MAGIC_V1, OVERLAYFS_SUPER_MAGIC};
    struct statfs status;
    if (!fstatfs(fd, &status))
        for (size_t i = 0; i < ARRAY_SIZE(types); i++)
            if (status.f_type == types[i])
                return true;
    return false;
}

/* Returns -1 rather than take one of the last. */
static int open_instance(void)
{
    int fds[1 + SPARE_INSTANCES];
    size_t count = 0;
    while (count < ARRAY_SIZE(fds) && (fds[count] = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) >= 0)
        count++;
    int kept = count == ARRAY_SIZE(fds) ? fds[--count] : -1;
    while (count)
        fd_close(&fds[--count]);
    return kept;
}

static void unwatch(struct hostfs_node *node)
{
    if (node->watch.number > 0)
        inotify_rm_watch(instance, node->watch.number);
    map_remove(&by_number, &node->watch.node);
    list_remove(&node->watch.link);
    node->watch = (struct hostfs_watch){0};
    inode_put(&node->inode);
}

static void unwatch_all(void)
{
    list_for_each_safe (node, &watched, struct hostfs_node, watch.link)
        unwatch(node);
}

/* Closing an instance waits for the host, unless its watches went a while before. */
static void expire(struct timer *timer)
{
    if (by_number.count && instance >= 0)
        loop_arm(timer, clock_now() + LIFETIME);
    else
        fd_close(&instance);
    unwatch_all();
}

/* A folder that cannot be watched is listed too, so that it is not tried again and again. */
static void watch(struct dentry *dir)
{
    if (!expiry.armed) {
        instance = open_instance();
        loop_arm(&expiry, clock_now() + LIFETIME);
    }
    struct hostfs_node *node = hostfs_node(dir);
    int fd = instance < 0 ? -1 : hostfs_handle(dir);
    uint32_t mask = IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_ONLYDIR;
    node->watch.number = fd >= 0 && is_local(fd) ? inotify_add_watch(instance, host_name(fd).text, mask) : -1;
    inode_get(&node->inode);
    list_append(&watched, &node->watch.link);
    map_insert(&by_number, &node->watch.node, hash_number((uint64_t)node->watch.number));
}

static void on_event(const struct inotify_event *event)
{
    if (event->mask & IN_Q_OVERFLOW)
        unwatch_all();
    if (event->mask & IN_ATTRIB && event->len)
        return;
    /* Two mounts of one folder get the same number. */
    uint64_t hash = hash_number((uint64_t)event->wd);
    map_for_each_match (node, &by_number, hash, struct hostfs_node, watch.node)
        node->watch.version = 0;
    for (struct hostfs_node *node;
         event->mask & IN_IGNORED && (node = map_first(&by_number, hash, struct hostfs_node, watch.node));)
        unwatch(node);
}

static void take_events(void)
{
    static _Alignas(struct inotify_event) char records[4 * KIB];
    static uint64_t taken_at;
    if (taken_at == vfs_epoch || instance < 0)
        return;
    taken_at = vfs_epoch;
    int queued = 0;
    bool failed = ioctl(instance, FIONREAD, &queued);
    while (!failed && queued > 0) {
        ssize_t size = read(instance, records, sizeof(records));
        failed = size <= 0;
        for (ssize_t at = 0; at < size;) {
            const struct inotify_event *event = (const void *)(records + at);
            at += (ssize_t)(sizeof(*event) + event->len);
            on_event(event);
        }
        queued -= (int)size;
    }
    if (failed)
        unwatch_all();
}

uint64_t hostfs_version(struct dentry *dir)
{
    static uint64_t last_version;
    struct hostfs_watch *state = &hostfs_node(dir)->watch;
    if (state->number < 0)
        return 0;
    take_events();
    if (!state->number && by_number.count < MOST_WATCHES)
        watch(dir);
    if (state->number > 0 && !state->version) {
        hostfs_touch(dir);
        state->version = hostfs_refresh(dir) ? 0 : ++last_version;
    }
    return state->version;
}
