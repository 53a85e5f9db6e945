#include "sentry/vfs/attributes.h"

#include <errno.h>
#include <limits.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "sentry/vfs/access_time.h"
#include "sentry/vfs/audit.h"
#include "sentry/vfs/file.h"
#include "sentry/vfs/long_transfer.h"
#include "sentry/vfs/name_cache.h"
#include "sentry/vfs/permission.h"
#include "sentry/vfs/watch.h"

/* Tells the C library that statfs has filled in the flags. */
#define STATFS_FLAGS_VALID 0x20

int vfs_stat(struct caller *caller, const struct path *path, struct stat *out)
{
    const struct inode *inode = path->dentry->inode;
    int err = dentry_refresh(caller, path->dentry);
    *out = (struct stat){
        .st_dev = inode->device,
        .st_ino = inode->number,
        .st_nlink = inode->links,
        .st_mode = inode->mode,
        .st_uid = inode->uid,
        .st_gid = inode->gid,
        .st_rdev = inode->special_device,
        .st_size = inode->size,
        .st_blksize = PAGE_BYTES,
        .st_blocks = (blkcnt_t)inode->blocks,
        .st_atim = inode->accessed,
        .st_mtim = inode->modified,
        .st_ctim = inode->changed,
    };
    return err;
}

static struct statx_timestamp statx_time(struct timespec time)
{
    return (struct statx_timestamp){.tv_sec = time.tv_sec, .tv_nsec = (uint32_t)time.tv_nsec};
}

int vfs_statx(struct caller *caller, const struct path *path, struct statx *out)
{
    const struct inode *inode = path->dentry->inode;
    int err = dentry_refresh(caller, path->dentry);
    *out = (struct statx){
        .stx_mask = STATX_BASIC_STATS | STATX_MNT_ID | (inode->born.tv_sec ? STATX_BTIME : 0),
        .stx_blksize = PAGE_BYTES,
        .stx_attributes = path->dentry == path->mount->root ? STATX_ATTR_MOUNT_ROOT : 0,
        .stx_attributes_mask = STATX_ATTR_MOUNT_ROOT,
        .stx_nlink = inode->links,
        .stx_uid = inode->uid,
        .stx_gid = inode->gid,
        .stx_mode = (uint16_t)inode->mode,
        .stx_ino = inode->number,
        .stx_size = (uint64_t)inode->size,
        .stx_blocks = inode->blocks,
        .stx_atime = statx_time(inode->accessed),
        .stx_btime = statx_time(inode->born),
        .stx_ctime = statx_time(inode->changed),
        .stx_mtime = statx_time(inode->modified),
        .stx_rdev_major = major(inode->special_device),
        .stx_rdev_minor = minor(inode->special_device),
        .stx_dev_major = major(inode->device),
        .stx_dev_minor = minor(inode->device),
        .stx_mnt_id = (uint64_t)path->mount->id,
    };
    return err;
}

int vfs_statfs(const struct path *path, struct statfs *out)
{
    const struct filesystem *fs = path->dentry->inode->fs;
    unsigned long flags = path->mount->flags;
    *out = (struct statfs){.f_bsize = PAGE_BYTES, .f_frsize = PAGE_BYTES, .f_namelen = NAME_MAX};
    int err = fs->statfs ? fs->statfs(path->dentry, out) : 0;
    out->f_type = fs->magic;
    out->f_fsid = (fsid_t){{(int)fs->device, 0}};
    /* These flags have the same values as mount flags and as statfs flags. */
    out->f_flags =
        STATFS_FLAGS_VALID |
        (long)(flags & (MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC | MS_NOATIME | MS_NODIRATIME));
    if (!(flags & (MS_NOATIME | MS_STRICTATIME)))
        out->f_flags |= ST_RELATIME;
    return err;
}

int vfs_readlink(struct caller *caller, const struct path *path, char *target)
{
    if (!S_ISLNK(path->dentry->inode->mode))
        return -EINVAL;
    if (caller->is_task)
        access_time_touch(path);
    return name_cache_readlink(caller, path->dentry, target);
}

static int prepare_change(struct caller *caller, const struct path *path)
{
    int err = permission_check_writable_mount(path);
    return err ? err : dentry_refresh(caller, path->dentry);
}

static int apply(struct caller *caller, struct dentry *dentry, const struct inode_change *change,
                 uint32_t event)
{
    const struct inode_ops *ops = dentry->inode->ops;
    int err = ops->change ? ops->change(caller, dentry, change) : -EPERM;
    if (!err && event)
        watch_report_attributes(dentry, event);
    return err;
}

static bool may_keep_set_gid(const struct creds *creds, gid_t group)
{
    return creds_in_group(creds, group) || creds_capable(creds, CAP_FSETID);
}

/* The mode without the bits that would let a changed file run with privileges. */
static mode_t unprivileged_mode(const struct creds *creds, const struct inode *inode)
{
    mode_t mode = inode->mode & ALLPERMS & ~S_ISUID;
    return mode & S_IXGRP || !may_keep_set_gid(creds, inode->gid) ? mode & ~S_ISGID : mode;
}

static int change_mode(struct caller *caller, const struct path *path, mode_t mode)
{
    const struct inode *inode = path->dentry->inode;
    int err = prepare_change(caller, path);
    if (err)
        return err;
    if (S_ISLNK(inode->mode))
        return -EOPNOTSUPP;
    if (!permission_is_owner(&caller->creds, inode))
        return -EPERM;
    if (!may_keep_set_gid(&caller->creds, inode->gid))
        mode &= ~S_ISGID;
    return apply(caller, path->dentry, &(struct inode_change){.what = CHANGE_MODE, .mode = mode & ALLPERMS},
                 IN_ATTRIB);
}

int vfs_chmod(struct caller *caller, const struct path *path, mode_t mode)
{
    return vfs_audit_attribute(caller, AUDIT_CHMOD, path, change_mode(caller, path, mode));
}

static bool may_chown(const struct creds *creds, const struct inode *inode, const struct inode_change *change)
{
    if (creds_capable(creds, CAP_CHOWN) || !change->what)
        return true;
    if (creds->user.filesystem != inode->uid || (change->what & CHANGE_UID && change->uid != inode->uid))
        return false;
    return !(change->what & CHANGE_GID) || change->gid == inode->gid || creds_in_group(creds, change->gid);
}

static int change_owner(struct caller *caller, const struct path *path, uid_t uid, gid_t gid)
{
    const struct inode *inode = path->dentry->inode;
    int err = prepare_change(caller, path);
    if (err)
        return err;
    struct inode_change change = {.uid = uid, .gid = gid, .mode = unprivileged_mode(&caller->creds, inode)};
    change.what = (uid == (uid_t)-1 ? 0 : CHANGE_UID) | (gid == (gid_t)-1 ? 0 : CHANGE_GID);
    if (!may_chown(&caller->creds, inode, &change))
        return -EPERM;
    if (!S_ISDIR(inode->mode) && change.mode != (inode->mode & ALLPERMS)) {
        if (!permission_is_owner(&caller->creds, inode))
            return -EPERM;
        change.what |= CHANGE_MODE;
    }
    return apply(caller, path->dentry, &change, change.what ? IN_ATTRIB : 0);
}

int vfs_chown(struct caller *caller, const struct path *path, uid_t uid, gid_t gid)
{
    return vfs_audit_attribute(caller, AUDIT_CHOWN, path, change_owner(caller, path, uid, gid));
}

static int change_times(struct caller *caller, const struct path *path, const struct timespec times[2])
{
    int err = prepare_change(caller, path);
    if (!err && !permission_is_owner(&caller->creds, path->dentry->inode)) {
        bool touch = times[0].tv_nsec == UTIME_NOW && times[1].tv_nsec == UTIME_NOW;
        err = touch ? permission_check(caller, path->dentry, W_OK) : -EPERM;
    }
    if (err)
        return err;
    uint32_t event = times[0].tv_nsec == UTIME_OMIT   ? IN_MODIFY
                     : times[1].tv_nsec == UTIME_OMIT ? IN_ACCESS
                                                      : IN_ATTRIB;
    return apply(caller, path->dentry,
                 &(struct inode_change){.what = CHANGE_TIMES, .times = {times[0], times[1]}}, event);
}

static bool is_valid_time(struct timespec time)
{
    return time.tv_nsec == UTIME_NOW || time.tv_nsec == UTIME_OMIT ||
           (time.tv_nsec >= 0 && time.tv_nsec < SECOND);
}

int vfs_set_times(struct caller *caller, const struct path *path, const struct timespec times[2])
{
    if (!is_valid_time(times[0]) || !is_valid_time(times[1]))
        return -EINVAL;
    return vfs_audit_attribute(caller, AUDIT_SET_TIMES, path, change_times(caller, path, times));
}

int vfs_drop_privileges(struct caller *caller, struct dentry *dentry)
{
    const struct inode *inode = dentry->inode;
    if (!(inode->mode & (S_ISUID | S_ISGID)) || creds_capable(&caller->creds, CAP_FSETID))
        return 0;
    int err = dentry_refresh(caller, dentry);
    struct inode_change change = {.what = CHANGE_MODE, .mode = unprivileged_mode(&caller->creds, inode)};
    return err || change.mode == (inode->mode & ALLPERMS) ? err : apply(caller, dentry, &change, IN_ATTRIB);
}

static int change_size(struct caller *caller, const struct path *path, off_t size)
{
    const struct inode *inode = path->dentry->inode;
    int err = inode->writers < 0 ? -ETXTBSY : dentry_refresh(caller, path->dentry);
    if (!err && size > inode->size)
        err = file_check_size_limit(caller, size);
    if (!err)
        err = vfs_drop_privileges(caller, path->dentry);
    /* A generated file has nothing to cut, yet ">" must be able to open it. */
    if (err || !inode->ops->change)
        return err;
    vfs_audit_rewritten(inode);
    return apply(caller, path->dentry, &(struct inode_change){.what = CHANGE_SIZE, .size = size}, IN_MODIFY);
}

int vfs_truncate(struct caller *caller, const struct path *path, off_t size)
{
    int err =
        long_transfer_holds_inode(caller, path->dentry->inode) ? FILE_BUSY : change_size(caller, path, size);
    return err == FILE_BUSY ? err : vfs_audit_attribute(caller, AUDIT_TRUNCATE, path, err);
}
