#include "sentry/vfs/inode.h"

#include <sys/sysmacros.h>
#include <time.h>

#include "sentry/vfs/dentry.h"

void filesystem_init(struct filesystem *fs, const char *type, long magic)
{
    /* Far above the host's own anonymous devices, whose numbers host mounts show. */
    static unsigned last_minor = 1 << 19;
    *fs = (struct filesystem){.type = type, .magic = magic, .device = (uint32_t)makedev(0, ++last_minor)};
}

static const struct timespec *fixed_time;

void inode_fix_time(const struct timespec *time)
{
    fixed_time = time;
}

struct timespec inode_now(void)
{
    struct timespec now = {0};
    if (fixed_time)
        return *fixed_time;
    clock_gettime(CLOCK_REALTIME, &now);
    return now;
}

void inode_init(struct inode *inode, struct filesystem *fs, const struct inode_ops *ops,
                const struct inode_spec *spec)
{
    static uint64_t last_number;
    struct timespec now = inode_now();
    *inode = (struct inode){
        .ops = ops,
        .fs = fs,
        .references = 1,
        .number = ++last_number,
        .device = fs->device,
        .special_device = (uint32_t)spec->device,
        .mode = spec->mode,
        .uid = spec->uid,
        .gid = spec->gid,
        .links = S_ISDIR(spec->mode) ? 2 : 1,
        .accessed = now,
        .modified = now,
        .changed = now,
        .born = now,
    };
}

struct inode *inode_get(struct inode *inode)
{
    inode->references++;
    return inode;
}

void inode_put(struct inode *inode)
{
    if (inode && !--inode->references && inode->ops->release)
        inode->ops->release(inode);
}

int inode_compare_times(struct timespec time, struct timespec other)
{
    if (time.tv_sec != other.tv_sec)
        return time.tv_sec > other.tv_sec ? 1 : -1;
    return (time.tv_nsec > other.tv_nsec) - (time.tv_nsec < other.tv_nsec);
}

void inode_touch_modified(struct inode *inode)
{
    inode->modified = inode->changed = inode_now();
}

static void set_time(struct timespec *time, struct timespec wanted, struct timespec now)
{
    if (wanted.tv_nsec != UTIME_OMIT)
        *time = wanted.tv_nsec == UTIME_NOW ? now : wanted;
}

int inode_change_attributes(struct caller *caller, struct dentry *dentry, const struct inode_change *change)
{
    struct inode *inode = dentry->inode;
    inode->changed = inode_now();
    if (change->what & CHANGE_MODE)
        inode->mode = (inode->mode & S_IFMT) | change->mode;
    if (change->what & CHANGE_UID)
        inode->uid = change->uid;
    if (change->what & CHANGE_GID)
        inode->gid = change->gid;
    if (change->what & CHANGE_TIMES) {
        set_time(&inode->accessed, change->times[0], inode->changed);
        set_time(&inode->modified, change->times[1], inode->changed);
    }
    return 0;
}

void inode_attach(struct inode *inode, struct attachment *attachment, enum attachment_kind kind)
{
    *attachment = (struct attachment){.kind = kind, .next = inode->attachments};
    inode->attachments = attachment;
}

void inode_detach(struct inode *inode, struct attachment *attachment)
{
    struct attachment **link = &inode->attachments;
    while (*link != attachment)
        link = &(*link)->next;
    *link = attachment->next;
}

struct attachment *inode_attachment(const struct inode *inode, enum attachment_kind kind)
{
    struct attachment *attachment = inode->attachments;
    while (attachment && attachment->kind != kind)
        attachment = attachment->next;
    return attachment;
}
