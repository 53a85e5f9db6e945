#include "sentry/vfs/permission.h"

#include <errno.h>

#include "sentry/vfs/acl.h"
#include "sentry/vfs/cacheability.h"
#include "sentry/vfs/name_cache.h"

static bool mode_grants(const struct creds *creds, const struct inode *inode, int access)
{
    int shift = creds->user.filesystem == inode->uid ? 6 : creds_in_group(creds, inode->gid) ? 3 : 0;
    return ((int)(inode->mode >> shift) & access) == access;
}

static bool only_reads(const struct inode *inode, int access)
{
    return S_ISDIR(inode->mode) ? !(access & W_OK) : access == R_OK;
}

static bool capabilities_grant(const struct creds *creds, const struct inode *inode, int access)
{
    if (creds_capable(creds, CAP_DAC_READ_SEARCH) && only_reads(inode, access))
        return true;
    /* Not even root runs a file that nobody may run. */
    return creds_capable(creds, CAP_DAC_OVERRIDE) &&
           (S_ISDIR(inode->mode) || !(access & X_OK) || inode->mode & 0111);
}

int permission_check_mode(const struct creds *creds, const struct inode *inode, int access)
{
    return mode_grants(creds, inode, access) || capabilities_grant(creds, inode, access) ? 0 : -EACCES;
}

/* An ACL can cost host calls, so it is fetched only where it could change the answer. */
static int check_mode_and_acl(struct caller *caller, struct dentry *dentry, int access)
{
    const struct creds *creds = &caller->creds;
    const struct inode *inode = dentry->inode;
    if (!access || capabilities_grant(creds, inode, access))
        return 0;
    bool granted = mode_grants(creds, inode, access);
    bool mode_decides = creds->user.filesystem == inode->uid || !(inode->mode & S_IRWXG) ||
                        (granted && inode->host_checks_reads && only_reads(inode, access));
    int err = mode_decides ? -ENODATA : acl_check_access(caller, dentry, access);
    return err != -ENODATA ? err : granted ? 0 : -EACCES;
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
    return err ? err : check_mode_and_acl(caller, dentry, access);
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
