/*
 * A host directory's version stays the same while the directory is unchanged, which lets the VFS reuse its
 * lookups. Changes are detected with F_NOTIFY: the host queues the signal before the call that changed the
 * directory returns, so any later walk sees it.
 *
 * inotify is not used because a user has few instances, and closing one adds milliseconds to the container's
 * exit.
 */
#include <linux/magic.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/loop.h"
#include "sentry/fs/hostfs/node.h"

/* A watch holds its directory open, so none lasts long. */
#define LIFETIME SECOND
/*
 * Each F_NOTIFY request yields one signal. A directory that needs more in one LIFETIME is not worth watching.
 */
#define MAX_REQUESTS 8
/* SIGIO comes in its place when the host can queue no more. */
#define CHANGE_SIGNAL SIGRTMAX

#define ZFS_SUPER_MAGIC 0x2fc12fc1

static int signal_fd = -1;
static struct list watched = LIST_INIT(watched);
static struct map by_fd;

void hostfs_start_versions(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, CHANGE_SIGNAL);
    sigaddset(&set, SIGIO);
    signal_fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
}

/* Whether every change to a file system of this type passes through the host's kernel. */
static bool is_local(long type)
{
    static const long types[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,      BTRFS_SUPER_MAGIC,
                                 F2FS_SUPER_MAGIC, ZFS_SUPER_MAGIC,      TMPFS_MAGIC,
                                 SQUASHFS_MAGIC,   EROFS_SUPER_MAGIC_V1, OVERLAYFS_SUPER_MAGIC};
    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        if (type == types[i])
            return true;
    return false;
}

void hostfs_invalidate_version(struct hostfs_node *node)
{
    node->watch.version = 0;
}

void hostfs_unwatch(struct hostfs_node *node)
{
    if (!node->watch.listed)
        return;
    hostfs_invalidate_version(node);
    fd_close(&node->watch.fd);
    map_remove(&by_fd, &node->watch.node);
    list_remove(&node->watch.link);
    node->watch = (struct hostfs_watch){0};
    inode_put(&node->inode);
}

static void unwatch_all(void)
{
    list_for_each_safe (node, &watched, struct hostfs_node, watch.link)
        hostfs_unwatch(node);
}

void hostfs_stop_versions(void)
{
    if (signal_fd < 0)
        return;
    unwatch_all();
    fd_close(&signal_fd);
}

static void take_signals(void)
{
    struct signalfd_siginfo info;
    while (read(signal_fd, &info, sizeof(info)) > 0) {
        if (info.ssi_signo == SIGIO)
            unwatch_all();
        map_for_each_match (node, &by_fd, hash_number((uint64_t)info.ssi_fd), struct hostfs_node, watch.node)
            hostfs_invalidate_version(node);
    }
}

static void expire(struct timer *timer)
{
    unwatch_all();
    take_signals();
}

/* A directory that cannot be watched is listed too, so that it is not tried again and again. */
static void watch(struct dentry *dir)
{
    static struct timer expiry = {.expire = expire};
    if (!expiry.armed)
        loop_arm(&expiry, clock_now() + LIFETIME);
    struct statfs status = {0};
    int handle = hostfs_handle(dir);
    bool suitable = handle >= 0 && !fstatfs(handle, &status) && is_local(status.f_type);
    int fd = suitable ? openat(handle, ".", O_RDONLY | O_CLOEXEC) : -1;
    if (fd >= 0 && fcntl(fd, F_SETSIG, CHANGE_SIGNAL))
        fd_close(&fd);

    struct hostfs_node *node = hostfs_node(dir);
    node->watch = (struct hostfs_watch){.listed = true, .fd = fd};
    inode_get(&node->inode);
    list_append(&watched, &node->watch.link);
    map_insert(&by_fd, &node->watch.node, hash_number((uint64_t)fd));
}

static bool may_request(const struct hostfs_watch *state)
{
    return state->listed && state->fd >= 0 && state->requests < MAX_REQUESTS;
}

uint64_t hostfs_version(struct caller *caller, struct dentry *dir)
{
    static uint64_t last_version, checked_at;
    struct hostfs_watch *state = &hostfs_node(dir)->watch;
    if (state->version && !caller_finds_fresh(caller, checked_at)) {
        checked_at = caller_clock();
        take_signals();
    }
    if (!state->listed && signal_fd >= 0 && by_fd.count < fd_cache_capacity())
        watch(dir);
    if (state->version || !may_request(state))
        return state->version;

    state->requests++;
    hostfs_mark_stale(dir);
    if (!fcntl(state->fd, F_NOTIFY, DN_CREATE | DN_DELETE | DN_ATTRIB) && !hostfs_refresh(caller, dir))
        state->version = ++last_version;
    return state->version;
}
