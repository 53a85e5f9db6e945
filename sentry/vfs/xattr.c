/* Extended attributes: who may see and change each namespace. */
#include <errno.h>
#include <linux/xattr.h>
#include <string.h>

#include "sentry/vfs/acl.h"
#include "sentry/vfs/attributes.h"
#include "sentry/vfs/audit.h"
#include "sentry/vfs/permission.h"
#include "sentry/vfs/watch.h"

static bool has_prefix(const char *name, const char *prefix)
{
    return !strncmp(name, prefix, strlen(prefix));
}

static int check_user_namespace(struct caller *caller, struct dentry *dentry, int access)
{
    const struct inode *inode = dentry->inode;
    if (!S_ISREG(inode->mode) && !S_ISDIR(inode->mode))
        return access == W_OK ? -EPERM : -ENODATA;
    if (access == W_OK && S_ISDIR(inode->mode) && inode->mode & S_ISVTX &&
        !permission_is_owner(&caller->creds, inode))
        return -EPERM;
    return permission_check(caller, dentry, access);
}

static int check_access(struct caller *caller, struct dentry *dentry, const char *name, int access)
{
    const struct creds *creds = &caller->creds;
    int err = dentry_refresh(caller, dentry);
    if (err)
        return err;
    if (has_prefix(name, XATTR_USER_PREFIX))
        err = check_user_namespace(caller, dentry, access);
    else if (has_prefix(name, XATTR_TRUSTED_PREFIX))
        err = creds_capable(creds, CAP_SYS_ADMIN) ? 0 : access == W_OK ? -EPERM : -ENODATA;
    else if (acl_is_attribute(name))
        err = S_ISLNK(dentry->inode->mode) ? -EOPNOTSUPP : 0;
    else if (!has_prefix(name, XATTR_SECURITY_PREFIX))
        err = -EOPNOTSUPP;
    else if (access == W_OK &&
             !creds_capable(creds, strcmp(name, XATTR_NAME_CAPS) ? CAP_SYS_ADMIN : CAP_SETFCAP))
        err = -EPERM;
    if (err)
        return err;
    if (!dentry->inode->ops->xattr_get)
        return -EOPNOTSUPP;
    return strchr(name, '.')[1] ? 0 : -EINVAL;
}

int vfs_xattr_get(struct caller *caller, const struct path *path, const char *name, struct buffer *out)
{
    int err = check_access(caller, path->dentry, name, R_OK);
    if (!err)
        err = path->dentry->inode->ops->xattr_get(caller, path->dentry, name, out);
    return !err && out->failed ? -ENOMEM : err;
}

int vfs_xattr_list(struct caller *caller, const struct path *path, struct buffer *out)
{
    const struct inode_ops *ops = path->dentry->inode->ops;
    AUTO_BUFFER struct buffer all = BUFFER_INIT(out->limit);
    int err = ops->xattr_list ? ops->xattr_list(caller, path->dentry, &all) : 0;
    if (err || all.failed)
        return err ? err : -E2BIG;
    for (size_t at = 0; at < all.size; at += strlen(all.data + at) + 1) {
        const char *name = all.data + at;
        if (has_prefix(name, XATTR_USER_PREFIX) || has_prefix(name, XATTR_SECURITY_PREFIX) ||
            acl_is_attribute(name) ||
            (has_prefix(name, XATTR_TRUSTED_PREFIX) && creds_capable(&caller->creds, CAP_SYS_ADMIN)))
            buffer_append(out, name, strlen(name) + 1);
    }
    return out->failed ? -ENOMEM : 0;
}

int vfs_xattr_set(struct caller *caller, const struct path *path, const char *name, const void *value,
                  size_t size, int flags)
{
    int err = permission_check_writable_mount(path);
    if (!err)
        err = check_access(caller, path->dentry, name, W_OK);
    if (!err && acl_is_attribute(name))
        err = acl_set(caller, path->dentry, name, value, size);
    else if (!err)
        err = path->dentry->inode->ops->xattr_set(caller, path->dentry, name, value, size, flags);
    if (!err)
        watch_report_attributes(path->dentry, IN_ATTRIB);
    return vfs_audit_attribute(caller, AUDIT_SET_XATTR, path, err);
}
