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

void access_time_touch(const struct path *path)
{
    struct inode *inode = path->dentry->inode;
    unsigned long flags = path->mount->flags;
    if (flags & (MS_RDONLY | MS_NOATIME) || (flags & MS_NODIRATIME && S_ISDIR(inode->mode)) ||
        !inode->ops->stores_access_time || !inode->ops->stores_access_time(path->dentry))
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
