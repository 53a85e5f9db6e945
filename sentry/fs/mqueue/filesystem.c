/* The directory of the queues: making, finding and removing them. */
#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "protocol/tunables.h"
#include "sentry/fs/mqueue/mqueue.h"
#include "sentry/vfs/listing.h"
#include "sentry/vfs/open.h"
#include "sentry/vfs/permission.h"
#include "sentry/vfs/watch.h"

#define MQUEUE_MAGIC 0x19800202
/* A queue's st_size on Linux. */
#define STATUS_BYTES 80
/* What Linux charges for a message's header, and again for each priority that can be in use. */
#define OVERHEAD_BYTES 48

static struct filesystem filesystem;
static struct inode directory;
static struct mount own_mount; /* for the mq_ calls; it is in no tree */
static struct list queues = LIST_INIT(queues);
static struct map names;

static struct mqueue *queue_of(struct inode *inode)
{
    return container_of(inode, struct mqueue, inode);
}

static uint64_t hash_name(const char *name)
{
    return hash_bytes(0, name, strlen(name));
}

static int open_queue(struct caller *caller, struct file *file)
{
    file->ops = &mqueue_file_ops;
    file->queue = &queue_of(file->inode)->waiters;
    return 0;
}

static void release_queue(struct inode *inode)
{
    struct mqueue *queue = queue_of(inode);
    mqueue_cancel_notification(queue);
    list_for_each_safe (message, &queue->messages, struct mqueue_message, link)
        memory_free(message);
    wait_queue_destroy(&queue->waiters);
    wait_queue_destroy(&queue->receivers);
    list_remove(&queue->link);
    memory_free(queue);
}

static const struct inode_ops queue_ops = {
    .open = open_queue,
    .change = inode_change_attributes,
    .release = release_queue,
};

static uint64_t charge_for(uint64_t messages, uint64_t message_bytes)
{
    return messages * (message_bytes + OVERHEAD_BYTES) + MIN(messages, MQUEUE_PRIORITIES) * OVERHEAD_BYTES;
}

static int check_limits(const struct caller *caller, const struct mq_attr *wanted)
{
    bool privileged = creds_capable(&caller->creds, CAP_SYS_RESOURCE);
    uint64_t count = 0, charged = 0;
    list_for_each (queue, &queues, struct mqueue, link) {
        count++;
        if (queue->charged_user == caller->creds.user.real)
            charged += charge_for(queue->max_messages, queue->max_message_bytes);
    }
    if (count >= (privileged ? MAX_MQUEUES : tunables.mqueue.max_queues))
        return -ENOSPC;
    uint64_t messages = (uint64_t)wanted->mq_maxmsg, bytes = (uint64_t)wanted->mq_msgsize;
    if (!messages || messages > (privileged ? MAX_MQUEUE_MESSAGES : tunables.mqueue.max_messages) || !bytes ||
        bytes > (privileged ? MAX_MESSAGE_BYTES : tunables.mqueue.max_message_bytes))
        return -EINVAL;
    return caller->limits && charged + charge_for(messages, bytes) > caller->limits[RLIMIT_MSGQUEUE].rlim_cur
               ? -EMFILE
               : 0;
}

static int create_queue(struct caller *caller, const char *name, const struct inode_spec *spec,
                        const struct mq_attr *attributes, struct inode **out)
{
    const struct mq_attr defaults = {
        .mq_maxmsg = (long)MIN(tunables.mqueue.default_messages, tunables.mqueue.max_messages),
        .mq_msgsize = (long)MIN(tunables.mqueue.default_message_bytes, tunables.mqueue.max_message_bytes),
    };
    attributes = attributes ?: &defaults;
    int err = check_limits(caller, attributes);
    if (err)
        return err;
    struct mqueue *queue = memory_alloc(sizeof(*queue));
    if (!queue || !(queue->name = memory_string(name))) {
        memory_free(queue);
        return -ENOMEM;
    }
    inode_init(&queue->inode, &filesystem, &queue_ops, spec);
    queue->inode.size = STATUS_BYTES;
    queue->charged_user = caller->creds.user.real;
    queue->max_messages = (size_t)attributes->mq_maxmsg;
    queue->max_message_bytes = (size_t)attributes->mq_msgsize;
    list_init(&queue->messages);
    wait_queue_init(&queue->waiters);
    wait_queue_init(&queue->receivers);
    list_append(&queues, &queue->link);
    /* The first reference is the name's. */
    map_insert(&names, &queue->name_node, hash_name(name));
    inode_touch_modified(&directory);
    *out = inode_get(&queue->inode);
    return 0;
}

static int create(struct caller *caller, struct dentry *dir, const char *name, const struct inode_spec *spec,
                  struct inode **out)
{
    if (!name || !S_ISREG(spec->mode))
        return name ? -EPERM : -EOPNOTSUPP;
    return create_queue(caller, name, spec, NULL, out);
}

static int lookup(struct caller *caller, struct dentry *dir, const char *name, struct inode **out)
{
    map_for_each_match (queue, &names, hash_name(name), struct mqueue, name_node) {
        if (!strcmp(queue->name, name)) {
            *out = inode_get(&queue->inode);
            return 0;
        }
    }
    return -ENOENT;
}

static int list(struct caller *caller, struct dentry *dir, struct listing *listing)
{
    list_for_each (queue, &queues, struct mqueue, link)
        if (queue->name)
            listing_add(listing, queue->name, queue->inode.number, DT_REG);
    return 0;
}

static void remove_name(struct mqueue *queue)
{
    map_remove(&names, &queue->name_node);
    memory_free(queue->name);
    queue->name = NULL;
    queue->inode.links = 0;
    inode_touch_modified(&directory);
    inode_put(&queue->inode);
}

static int remove_queue(struct caller *caller, struct dentry *victim)
{
    remove_name(queue_of(victim->inode));
    return 0;
}

static const struct inode_ops directory_ops = {
    .lookup = lookup,
    .list = list,
    .create = create,
    .remove = remove_queue,
    .change = inode_change_attributes,
};

int mqueue_root(struct dentry **root)
{
    if (!own_mount.root) {
        filesystem_init(&filesystem, "mqueue", MQUEUE_MAGIC);
        inode_init(&directory, &filesystem, &directory_ops, &(struct inode_spec){.mode = S_IFDIR | 01777});
        own_mount.root = dentry_create(NULL, "", &directory);
    }
    *root = own_mount.root ? dentry_get(own_mount.root) : NULL;
    return *root ? 0 : -ENOMEM;
}

static int find_directory(struct caller *caller, const char *name, struct path *out)
{
    if (!*name || strlen(name) > NAME_MAX)
        return *name ? -ENAMETOOLONG : -ENOENT;
    if (strchr(name, '/') || !strcmp(name, ".") || !strcmp(name, ".."))
        return -EACCES;
    out->mount = &own_mount;
    return mqueue_root(&out->dentry) ?: permission_check(caller, out->dentry, X_OK);
}

static int make_named(struct caller *caller, const struct path *dir, const char *name, mode_t mode,
                      const struct mq_attr *attributes, struct dentry **out)
{
    const struct inode_spec spec = {.mode = S_IFREG | (mode & ALLPERMS & ~caller->fs->umask),
                                    .uid = caller->creds.user.filesystem,
                                    .gid = caller->creds.group.filesystem};
    struct inode *inode;
    int err = permission_check_create(caller, dir) ?: create_queue(caller, name, &spec, attributes, &inode);
    if (err)
        return err;
    watch_report_entry(&directory, name, inode, IN_CREATE, 0);
    return dentry_for_child(dir->dentry, name, inode, out);
}

static int check_existing(struct caller *caller, struct dentry *dentry, int flags)
{
    static const int access_by_mode[] = {R_OK, W_OK, R_OK | W_OK};
    if (flags & O_CREAT && flags & O_EXCL)
        return -EEXIST;
    if ((flags & O_ACCMODE) == O_ACCMODE)
        return -EINVAL;
    return permission_check(caller, dentry, access_by_mode[flags & O_ACCMODE]);
}

int mqueue_open(struct caller *caller, const char *name, int flags, mode_t mode,
                const struct mq_attr *attributes, struct file **out)
{
    AUTO_PATH struct path dir = {0}, path = {&own_mount, NULL};
    int err = find_directory(caller, name, &dir);
    if (err)
        return err;
    err = dentry_lookup(caller, dir.dentry, name, &path.dentry);
    if (!err)
        err = check_existing(caller, path.dentry, flags);
    else if (err == -ENOENT && flags & O_CREAT)
        err = make_named(caller, &dir, name, mode, attributes, &path.dentry);
    return err ?: vfs_open_path(caller, &path, flags & (O_ACCMODE | O_NONBLOCK), out);
}

int mqueue_unlink(struct caller *caller, const char *name)
{
    AUTO_PATH struct path dir = {0};
    AUTO_DENTRY struct dentry *victim = NULL;
    int err = find_directory(caller, name, &dir)
                  ?: dentry_lookup(caller, dir.dentry, name, &victim)
                  ?: permission_check_remove(caller, &dir, victim);
    if (err || victim->mounted_on)
        return err ?: -EBUSY;
    remove_queue(caller, victim);
    dentry_unlink(victim);
    watch_report_entry(&directory, name, victim->inode, IN_DELETE, 0);
    return 0;
}

void mqueue_unlink_all(void)
{
    list_for_each_safe (queue, &queues, struct mqueue, link)
        if (queue->name)
            remove_name(queue);
}
