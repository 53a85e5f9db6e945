#include "sentry/vfs/access_time.h"

#include "sentry/vfs/cacheability.h"

#define RELATIME_SECONDS (24L * 60 * 60)

/* Under relatime only the first access after a change, or in a day, is recorded. */
static bool is_outdated(const struct inode *inode, struct timespec now)
{
    return inode->accessed.tv_sec <= now.tv_sec - RELATIME_SECONDS ||
           inode_compare_times(inode->accessed, inode->modified) <= 0 ||
           inode_compare_times(inode->accessed, inode->changed) <= 0;
}

static bool may_store_times(const struct path *path)
{
    const struct inode_ops *ops = path->dentry->inode->ops;
    return !(path->mount->flags & MS_RDONLY) && ops->stores_access_time &&
           ops->stores_access_time(path->dentry);
}

void access_time_touch(const struct path *path)
{
    struct inode *inode = path->dentry->inode;
    unsigned long flags = path->mount->flags;
    if (flags & MS_NOATIME || (flags & MS_NODIRATIME && S_ISDIR(inode->mode)) || !may_store_times(path))
        return;
    struct timespec now = inode_now();
    if (flags & MS_STRICTATIME || is_outdated(inode, now)) {
        inode->accessed = now;
        cacheability_note_change();
    }
}

void access_time_touch_file(const struct file *file)
{
    if (!(file->flags & O_NOATIME))
        access_time_touch(&file->path);
}

void access_time_note_fifo_write(const struct file *file)
{
    if (!may_store_times(&file->path))
        return;
    file->inode->modified = file->inode->changed = inode_now();
    cacheability_note_change();
}
