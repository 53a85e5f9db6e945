#include "sentry/vfs/permission.h"

#include <errno.h>

#include "sentry/vfs/cacheability.h"
#include "sentry/vfs/name_cache.h"

int permission_check_mode(const struct creds *creds, const struct inode *inode, int access)
{
    int shift = creds->user.filesystem == inode->uid ? 6 : creds_in_group(creds, inode->gid) ? 3 : 0;
    if (((int)(inode->mode >> shift) & access) == access)
        return 0;

    bool directory = S_ISDIR(inode->mode);
    if (creds_capable(creds, CAP_DAC_READ_SEARCH) && (directory ? !(access & W_OK) : access == R_OK))
        return 0;
    /* Not even root runs a file that nobody may run. */
    if (creds_capable(creds, CAP_DAC_OVERRIDE) && (directory || !(access & X_OK) || inode->mode & 0111))
        return 0;
    return -EACCES;
}

int permission_check(struct caller *caller, struct dentry *dentry, int access)
{
    struct inode *inode = dentry->inode;
    if (inode->ops->permit) {
        cacheability_forbid(caller);
        return inode->ops->permit(caller, dentry, access);
    }
    if (S_ISDIR(inode->mode))
        cacheability_depend_on(caller, dentry, ASPECT_NAMES);
    /* This answer does not depend on the attributes, which saves asking the host for them. */
    if (S_ISDIR(inode->mode) && creds_capable(&caller->creds, CAP_DAC_OVERRIDE))
        return 0;
    int err = name_cache_knows_mode(caller, dentry) ? 0 : dentry_refresh(caller, dentry);
    return err ? err : permission_check_mode(&caller->creds, inode, access);
}

int permission_check_writable_mount(const struct path *path)
{
    return path->mount->flags & MS_RDONLY ? -EROFS : 0;
}

int permission_check_path(struct caller *caller, const struct path *path, int access)
{
    mode_t mode = path->dentry->inode->mode;
    if (access & X_OK && S_ISREG(mode) && path->mount->flags & MS_NOEXEC)
        return -EACCES;
    int err = permission_check(caller, path->dentry, access);
    if (!err && access & W_OK && (S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode)))
        return permission_check_writable_mount(path);
    return err;
}

bool permission_is_owner(const struct creds *creds, const struct inode *inode)
{
    return creds->user.filesystem == inode->uid || creds_capable(creds, CAP_FOWNER);
}

int permission_check_create(struct caller *caller, const struct path *dir)
{
    int err = permission_check_writable_mount(dir);
    if (!err)
        err = dentry_refresh(caller, dir->dentry);
    if (!err && !dir->dentry->inode->links)
        err = -ENOENT;
    return err ? err : permission_check(caller, dir->dentry, W_OK | X_OK);
}

int permission_check_remove(struct caller *caller, const struct path *dir, const struct dentry *victim)
{
    int err = permission_check_create(caller, dir);
    if (err)
        return err;
    const struct inode *directory = dir->dentry->inode;
    if (directory->mode & S_ISVTX && caller->creds.user.filesystem != directory->uid &&
        !permission_is_owner(&caller->creds, victim->inode))
        return -EPERM;
    return 0;
}
