#include "sentry/vfs/acl.h"

#include <errno.h>
#include <linux/limits.h>
#include <string.h>

#include "base/memory.h"
#include "sentry/vfs/permission.h"

/* Returns -ENODATA if there is none. A malformed list, as an image can have, is empty and grants nothing. */
static int fetch(struct caller *caller, struct dentry *dentry, const char *name, struct buffer *value,
                 struct acl *out)
{
    const struct inode_ops *ops = dentry->inode->ops;
    int err = ops->xattr_get ? ops->xattr_get(caller, dentry, name, value) : -ENODATA;
    if (err || value->failed)
        return err == -EOPNOTSUPP ? -ENODATA : err ?: -ENOMEM;
    acl_view(value->data, value->size, out);
    return 0;
}

static bool grants(const struct acl_entry *entry, int access)
{
    return (entry->permissions & access) == access;
}

static bool list_grants(struct acl acl, const struct creds *creds, gid_t group, int access)
{
    const struct acl_entry *mask = acl_find(acl, ACL_MASK);
    bool unmasked = !mask || grants(mask, access), in_some_group = false;
    for (struct acl_entry *entry = acl.entries; entry != acl_end(acl); entry++) {
        if (entry->tag == ACL_USER && entry->id == creds->user.filesystem)
            return unmasked && grants(entry, access);
        if (entry->tag == ACL_OTHER)
            return !in_some_group && grants(entry, access);
        if ((entry->tag == ACL_GROUP_OBJ || entry->tag == ACL_GROUP) &&
            creds_in_group(creds, entry->tag == ACL_GROUP ? entry->id : group)) {
            if (grants(entry, access))
                return unmasked;
            in_some_group = true;
        }
    }
    return false;
}

int acl_check_access(struct caller *caller, struct dentry *dentry, int access)
{
    AUTO_BUFFER struct buffer value = BUFFER_INIT(XATTR_SIZE_MAX);
    struct acl acl;
    int err = fetch(caller, dentry, ACL_ACCESS_NAME, &value, &acl);
    return err ?: list_grants(acl, &caller->creds, dentry->inode->gid, access) ? 0 : -EACCES;
}

/* A list that the mode can stand for wholly is not stored. */
static bool is_minimal(struct acl acl)
{
    return !acl_find(acl, ACL_MASK);
}

static int store(struct caller *caller, struct dentry *dentry, const char *name, const void *value,
                 size_t size)
{
    int err = dentry->inode->ops->xattr_set(caller, dentry, name, value, size, 0);
    return err == -ENODATA ? 0 : err;
}

static bool may_keep_set_gid(const struct caller *caller, const struct inode *inode)
{
    return creds_in_group(&caller->creds, inode->gid) || creds_capable(&caller->creds, CAP_FSETID);
}

/* As on Linux's tmpfs, this counts as a change of the mode. */
static int remove_access_list(struct caller *caller, struct dentry *dentry)
{
    const struct inode *inode = dentry->inode;
    int err = store(caller, dentry, ACL_ACCESS_NAME, NULL, 0);
    if (err || inode->fs->host_backed || !(inode->mode & S_ISGID) || may_keep_set_gid(caller, inode))
        return err;
    return inode->ops->change(caller, dentry,
                              &(struct inode_change){CHANGE_MODE, .mode = inode->mode & ALLPERMS & ~S_ISGID});
}

static int set_access_list(struct caller *caller, struct dentry *dentry, struct acl acl, const void *value,
                           size_t size)
{
    const struct inode *inode = dentry->inode;
    mode_t special = inode->mode & ALLPERMS & ~ACCESSPERMS;
    bool keeps_set_gid = may_keep_set_gid(caller, inode);
    const struct inode_change change = {.what = CHANGE_MODE,
                                        .mode = acl_mode(acl) | (special & ~(keeps_set_gid ? 0 : S_ISGID))};
    /* The host sets the mode together with the list. */
    bool by_host = inode->fs->host_backed;
    int err = store(caller, dentry, ACL_ACCESS_NAME, is_minimal(acl) && !by_host ? NULL : value, size);
    return err || (by_host && (keeps_set_gid || !(special & S_ISGID)))
               ? err
               : inode->ops->change(caller, dentry, &change);
}

int acl_set(struct caller *caller, struct dentry *dentry, const char *name, const void *value, size_t size)
{
    const struct inode *inode = dentry->inode;
    bool is_default = !strcmp(name, ACL_DEFAULT_NAME);
    struct acl acl = {0};
    AUTO_FREE void *copy = size ? memory_copy(value, size) : NULL;
    int err = !size ? 0 : copy ? acl_view(copy, size, &acl) : -ENOMEM;
    if (err || !inode->ops->xattr_set || S_ISLNK(inode->mode))
        return err ?: -EOPNOTSUPP;
    if (is_default && !S_ISDIR(inode->mode))
        return acl.count ? -EACCES : 0;
    if (!permission_is_owner(&caller->creds, inode))
        return -EPERM;
    if (!acl.count)
        return is_default ? store(caller, dentry, name, NULL, 0) : remove_access_list(caller, dentry);
    if (!acl_is_valid(acl))
        return -EINVAL;
    for (struct acl_entry *entry = acl.entries; entry != acl_end(acl); entry++)
        if (!acl_entry_is_named(entry))
            entry->id = (uint32_t)ACL_UNDEFINED_ID;
    return is_default ? store(caller, dentry, name, copy, size)
                      : set_access_list(caller, dentry, acl, copy, size);
}

int acl_prepare_creation(struct caller *caller, struct dentry *dir, mode_t *mode, struct buffer *inherited)
{
    bool by_host = dir->inode->fs->host_backed;
    if (S_ISLNK(*mode) || (by_host && !(*mode & caller->fs->umask)))
        return 0;
    struct acl acl;
    int err = fetch(caller, dir, ACL_DEFAULT_NAME, inherited, &acl);
    if (err && err != -ENODATA)
        return err;
    *mode &= err ? ~caller->fs->umask : acl_mode(acl) | ~ACCESSPERMS;
    if (by_host)
        buffer_truncate(inherited, 0);
    return 0;
}

int acl_inherit(struct caller *caller, struct dentry *made, struct buffer *inherited)
{
    struct acl acl;
    if (acl_view(inherited->data, inherited->size, &acl))
        return 0;
    mode_t mode = made->inode->mode;
    int err = S_ISDIR(mode) ? store(caller, made, ACL_DEFAULT_NAME, inherited->data, inherited->size) : 0;
    acl_set_mode(acl, mode);
    return err || is_minimal(acl) ? err
                                  : store(caller, made, ACL_ACCESS_NAME, inherited->data, inherited->size);
}
