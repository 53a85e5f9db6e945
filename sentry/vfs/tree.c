#include "sentry/vfs/tree.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "sentry/vfs/acl.h"
#include "sentry/vfs/denial.h"
#include "sentry/vfs/name_cache.h"
#include "sentry/vfs/permission.h"
#include "sentry/vfs/watch.h"

static bool is_directory(const struct dentry *dentry)
{
    return S_ISDIR(dentry->inode->mode);
}

static struct place place_of(const struct last_step *last)
{
    return (struct place){&last->dir, last->name};
}

static int find_parent(struct caller *caller, const struct location *location, enum audit_action purpose,
                       unsigned flags, struct last_step *out)
{
    struct location wanted = location_for(location, purpose);
    wanted.flags |= flags;
    return walk_to_parent(caller, &wanted, out);
}

static void apply_ownership(const struct caller *caller, const struct inode *dir, struct inode_spec *spec)
{
    const struct creds *creds = &caller->creds;
    spec->uid = creds->user.filesystem;
    spec->gid = dir->mode & S_ISGID ? dir->gid : creds->group.filesystem;
    if (S_ISDIR(spec->mode))
        spec->mode |= dir->mode & S_ISGID;
    else if (spec->mode & S_IXGRP && !creds_in_group(creds, spec->gid) && !creds_capable(creds, CAP_FSETID))
        spec->mode &= ~S_ISGID;
}

static int name_new_inode(struct dentry *dir, const char *name, struct inode *inode, struct dentry **out)
{
    if (name) {
        watch_report_entry(dir->inode, name, inode, IN_CREATE, 0);
        return dentry_for_child(dir, name, inode, out);
    }
    char label[24];
    snprintf(label, sizeof(label), "#%" PRIu64, inode->number);
    *out = dentry_create(dir, label, inode);
    return *out ? 0 : -ENOMEM;
}

/* Without its list the file would be open to others than its directory says, so it must not stay. */
static int inherit_acl(struct caller *caller, struct dentry *made, struct buffer *inherited)
{
    int err = acl_inherit(caller, made, inherited);
    if (err && !made->unlinked && !made->parent->inode->ops->remove(caller, made))
        dentry_unlink(made);
    return err;
}

static int make_in(struct caller *caller, const struct path *dir, const char *name, struct inode_spec spec,
                   struct path *out)
{
    const struct inode *directory = dir->dentry->inode;
    int err = permission_check_create(caller, dir);
    if (err)
        return err;
    if ((S_ISCHR(spec.mode) || S_ISBLK(spec.mode)) && !creds_capable(&caller->creds, CAP_MKNOD))
        return -EPERM;
    if (!directory->ops->create)
        return !name ? -EOPNOTSUPP : S_ISREG(spec.mode) ? -EACCES : -EPERM;

    apply_ownership(caller, directory, &spec);
    struct inode *inode;
    AUTO_PATH struct path path = {dir->mount, NULL};
    AUTO_BUFFER struct buffer inherited = BUFFER_INIT(XATTR_SIZE_MAX);
    err = acl_prepare_creation(caller, dir->dentry, &spec.mode, &inherited)
              ?: directory->ops->create(caller, dir->dentry, name, &spec, &inode);
    if (!err)
        err = name_new_inode(dir->dentry, name, inode, &path.dentry);
    if (!err && inherited.size)
        err = inherit_acl(caller, path.dentry, &inherited);
    if (!err && out)
        *out = path_get(&path);
    return err;
}

static enum audit_action making_of(mode_t mode)
{
    if (S_ISREG(mode))
        return AUDIT_CREATE;
    if (S_ISDIR(mode))
        return AUDIT_MKDIR;
    return S_ISLNK(mode) ? AUDIT_SYMLINK : AUDIT_MKNOD;
}

int vfs_make_in(struct caller *caller, const struct path *dir, const char *name, struct inode_spec spec,
                struct path *out)
{
    int err = make_in(caller, dir, name, spec, out);
    if (!name)
        return err;
    return vfs_audit_change(caller, making_of(spec.mode), (struct place){dir, name},
                            (struct place){NULL, spec.target}, err);
}

/* Finds the directory for a name that must not exist yet. */
static int find_free_name(struct caller *caller, const struct location *location, enum audit_action purpose,
                          struct last_step *last)
{
    int err = find_parent(caller, location, purpose, WALK_CREATES_NAME, last);
    if (err)
        return err;
    if (last->kind != LAST_NAME)
        return -EEXIST;
    AUTO_DENTRY struct dentry *existing = NULL;
    err = dentry_lookup(caller, last->dir.dentry, last->name, &existing);
    if (err != -ENOENT)
        return err ? err : -EEXIST;
    return last->trailing_slash && purpose != AUDIT_MKDIR ? -ENOENT : 0;
}

int vfs_make(struct caller *caller, const struct location *location, struct inode_spec spec, struct path *out)
{
    AUTO_LAST_STEP struct last_step last = {0};
    int err = find_free_name(caller, location, making_of(spec.mode), &last);
    return err ? err : vfs_make_in(caller, &last.dir, last.name, spec, out);
}

/* As with fs.protected_hardlinks: another's file can be pinned only by someone who could rewrite it. */
static bool may_link(struct caller *caller, struct dentry *from)
{
    mode_t mode = from->inode->mode;
    bool set_id = mode & S_ISUID || (mode & S_ISGID && mode & S_IXGRP);
    return permission_is_owner(&caller->creds, from->inode) ||
           (S_ISREG(mode) && !set_id && !permission_check(caller, from, R_OK | W_OK));
}

static int add_name(struct caller *caller, const struct path *from, const struct last_step *last)
{
    struct inode *inode = from->dentry->inode;
    int err = permission_check_writable_mount(&last->dir);
    if (!err && from->mount != last->dir.mount)
        err = -EXDEV;
    if (!err)
        err = dentry_refresh(caller, from->dentry);
    if (!err)
        err = may_link(caller, from->dentry) ? permission_check_create(caller, &last->dir) : -EPERM;
    if (err)
        return err;

    struct inode *directory = last->dir.dentry->inode;
    if (S_ISDIR(inode->mode) || !directory->ops->link)
        return -EPERM;
    if (!inode->links && !from->dentry->may_be_named)
        return -ENOENT;
    err = directory->ops->link(caller, from->dentry, last->dir.dentry, last->name);
    if (err)
        return err;
    name_cache_forget(last->dir.dentry, last->name);
    from->dentry->may_be_named = false;
    watch_report_inode(inode, IN_ATTRIB, 0, NULL);
    watch_report_entry(directory, last->name, inode, IN_CREATE, 0);
    return 0;
}

int vfs_link(struct caller *caller, const struct path *from, const struct location *to)
{
    AUTO_LAST_STEP struct last_step last = {0};
    int err = find_free_name(caller, to, AUDIT_LINK, &last);
    if (err)
        return err;
    err = add_name(caller, from, &last);
    return vfs_audit_change(caller, AUDIT_LINK, place_of(&last), (struct place){from, NULL}, err);
}

static int check_victim(struct caller *caller, const struct path *dir, const struct dentry *victim,
                        bool want_directory)
{
    int err = permission_check_remove(caller, dir, victim);
    if (err)
        return err;
    if (want_directory != is_directory(victim))
        return want_directory ? -ENOTDIR : -EISDIR;
    return victim->mounted_on ? -EBUSY : 0;
}

static int remove_name(struct caller *caller, const struct last_step *last, bool want_directory)
{
    struct inode *directory = last->dir.dentry->inode;
    AUTO_DENTRY struct dentry *victim = NULL;
    int err = permission_check_writable_mount(&last->dir);
    if (!err)
        err = dentry_lookup(caller, last->dir.dentry, last->name, &victim);
    if (!err && last->trailing_slash && !want_directory)
        err = is_directory(victim) ? -EISDIR : -ENOTDIR;
    if (!err)
        err = check_victim(caller, &last->dir, victim, want_directory);
    if (!err)
        err = directory->ops->remove ? directory->ops->remove(caller, victim) : -EPERM;
    if (err)
        return err;

    dentry_unlink(victim);
    if (!want_directory)
        watch_report_inode(victim->inode, IN_ATTRIB, 0, NULL);
    /* Linux reports IN_DELETE_SELF for the file before IN_DELETE for its name. */
    if (victim->references == 1)
        watch_report_released(victim->inode);
    watch_report_entry(directory, last->name, victim->inode, IN_DELETE, 0);
    return 0;
}

int vfs_unlink(struct caller *caller, const struct location *location)
{
    AUTO_LAST_STEP struct last_step last = {0};
    int err = find_parent(caller, location, AUDIT_UNLINK, 0, &last);
    if (err)
        return err;
    err = last.kind == LAST_NAME ? remove_name(caller, &last, false) : -EISDIR;
    return vfs_audit_change(caller, AUDIT_UNLINK, place_of(&last), (struct place){0}, err);
}

int vfs_rmdir(struct caller *caller, const struct location *location)
{
    static const int refusals[] = {[LAST_DOT] = EINVAL, [LAST_DOT_DOT] = ENOTEMPTY, [LAST_ROOT] = EBUSY};
    AUTO_LAST_STEP struct last_step last = {0};
    int err = find_parent(caller, location, AUDIT_RMDIR, 0, &last);
    if (err)
        return err;
    err = last.kind == LAST_NAME ? remove_name(caller, &last, true) : -refusals[last.kind];
    return vfs_audit_change(caller, AUDIT_RMDIR, place_of(&last), (struct place){0}, err);
}

struct renaming {
    struct last_step from, to;
    struct dentry *moved, *replaced;
    bool exchange;
};

static void renaming_put(struct renaming *renaming)
{
    dentry_put(renaming->moved);
    dentry_put(renaming->replaced);
    last_step_put(&renaming->from);
    last_step_put(&renaming->to);
}

static int find_rename_ends(struct caller *caller, struct renaming *renaming, unsigned flags)
{
    const struct last_step *from = &renaming->from, *to = &renaming->to;
    if (from->dir.mount != to->dir.mount)
        return -EXDEV;
    if (from->kind != LAST_NAME)
        return -EBUSY;
    if (to->kind != LAST_NAME)
        return flags & RENAME_NOREPLACE ? -EEXIST : -EBUSY;
    int err = permission_check_writable_mount(&from->dir);
    if (!err)
        err = dentry_lookup(caller, from->dir.dentry, from->name, &renaming->moved);
    if (err)
        return err;
    err = dentry_lookup(caller, to->dir.dentry, to->name, &renaming->replaced);
    if (err == -ENOENT && !renaming->exchange)
        return 0;
    return !err && flags & RENAME_NOREPLACE ? -EEXIST : err;
}

static int check_rename_shape(const struct renaming *renaming)
{
    const struct last_step *from = &renaming->from, *to = &renaming->to;
    if (to->trailing_slash && !is_directory(renaming->exchange ? renaming->replaced : renaming->moved))
        return -ENOTDIR;
    if (from->trailing_slash && !is_directory(renaming->moved))
        return -ENOTDIR;
    if (dentry_is_under(to->dir.dentry, renaming->moved))
        return -EINVAL;
    if (renaming->replaced && dentry_is_under(from->dir.dentry, renaming->replaced))
        return renaming->exchange ? -EINVAL : -ENOTEMPTY;
    return 0;
}

static int check_rename_permissions(struct caller *caller, const struct renaming *renaming)
{
    struct dentry *moved = renaming->moved, *replaced = renaming->replaced;
    int err = check_victim(caller, &renaming->from.dir, moved, is_directory(moved));
    if (!err && replaced)
        err = check_victim(caller, &renaming->to.dir, replaced,
                           is_directory(renaming->exchange ? replaced : moved));
    else if (!err)
        err = permission_check_create(caller, &renaming->to.dir);
    if (err || renaming->from.dir.dentry == renaming->to.dir.dentry)
        return err;
    /* A directory that changes parents has its ".." rewritten. */
    if (is_directory(moved))
        err = permission_check(caller, moved, W_OK);
    if (!err && replaced && renaming->exchange && is_directory(replaced))
        err = permission_check(caller, replaced, W_OK);
    return err;
}

static void report_move(const struct last_step *from, const struct last_step *to, struct inode *moved)
{
    static uint32_t cookie;
    cookie = cookie % UINT32_MAX + 1;
    watch_report_entry(from->dir.dentry->inode, from->name, moved, IN_MOVED_FROM, cookie);
    watch_report_entry(to->dir.dentry->inode, to->name, moved, IN_MOVED_TO, cookie);
    watch_report_inode(moved, IN_MOVE_SELF, 0, NULL);
}

static int perform_rename(struct caller *caller, const struct renaming *renaming, unsigned flags)
{
    const struct last_step *from = &renaming->from, *to = &renaming->to;
    const struct inode_ops *ops = from->dir.dentry->inode->ops;
    char *from_name = memory_string(from->name), *to_name = memory_string(to->name);
    int err = !ops->rename ? -EPERM : !from_name || !to_name ? -ENOMEM : 0;
    if (!err)
        err = ops->rename(caller, renaming->moved, to->dir.dentry, to->name, renaming->replaced, flags);
    if (err) {
        memory_free(from_name);
        memory_free(to_name);
        return err;
    }

    dentry_move(renaming->moved, to->dir.dentry, to_name);
    report_move(from, to, renaming->moved->inode);
    if (renaming->exchange) {
        dentry_move(renaming->replaced, from->dir.dentry, from_name);
        report_move(to, from, renaming->replaced->inode);
        return 0;
    }
    memory_free(from_name);
    if (renaming->replaced) {
        dentry_unlink(renaming->replaced);
        watch_report_inode(renaming->replaced->inode, IN_ATTRIB, 0, NULL);
    }
    return 0;
}

static int rename_found(struct caller *caller, struct renaming *renaming, unsigned flags)
{
    int err = find_rename_ends(caller, renaming, flags);
    if (!err)
        err = check_rename_shape(renaming);
    if (err || (renaming->replaced && renaming->replaced->inode == renaming->moved->inode))
        return err;
    bool moves_directory =
        is_directory(renaming->moved) || (renaming->replaced && is_directory(renaming->replaced));
    if (moves_directory && denial_is_active() &&
        denial_refuses_move(caller, place_of(&renaming->from), place_of(&renaming->to)))
        return -EACCES;
    err = check_rename_permissions(caller, renaming);
    return err ? err : perform_rename(caller, renaming, flags);
}

int vfs_rename(struct caller *caller, const struct location *from, const struct location *to, unsigned flags)
{
    CLEANUP(renaming_put) struct renaming renaming = {.exchange = flags & RENAME_EXCHANGE};
    enum audit_action action = renaming.exchange ? AUDIT_EXCHANGE : AUDIT_RENAME;
    int err = find_parent(caller, from, action, 0, &renaming.from);
    if (!err)
        err = find_parent(caller, to, action, renaming.exchange ? 0 : WALK_CREATES_NAME, &renaming.to);
    if (err)
        return err;
    err = rename_found(caller, &renaming, flags);
    return vfs_audit_change(caller, action, place_of(&renaming.from), place_of(&renaming.to), err);
}
