/* The file service's requests on names and attributes. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "sentry/fs/file_service/session.h"
#include "sentry/vfs/attributes.h"
#include "sentry/vfs/names.h"
#include "sentry/vfs/open.h"
#include "sentry/vfs/tree.h"

#define PARENT_MODE 0755

/* The session starts at the root of the tree as it is now, since a rollback builds a new one. */
static int find_root(struct caller *caller)
{
    struct mount *mount = list_first(&mount_list, struct mount, link);
    AUTO_FILE struct file *root = NULL;
    int err = mount ? vfs_open_path(caller, &(struct path){mount, mount->root}, O_PATH, &root) : -ENOENT;
    if (!err && !(caller->fs = fs_context_create(root, root, 0)))
        err = -ENOMEM;
    return err;
}

int files_on_begin(struct file_session *session)
{
    const struct files_message *request = &session->request;
    struct caller *caller = &session->caller;
    uid_t uid = request->status.uid;
    gid_t gid = request->status.gid;
    creds_release(&caller->creds);
    caller->creds = (struct creds){{uid, uid, uid, uid}, {gid, gid, gid, gid}, .effective = request->number};
    caller->counts = &session->counts;
    caller->is_client = true;
    int err = creds_set_groups(&caller->creds, request->data, request->size / sizeof(gid_t));
    return err || caller->fs ? err : find_root(caller);
}

int files_on_xattrs(struct file_session *session)
{
    snprintf(session->xattr_prefix, sizeof(session->xattr_prefix), "%.*s", NAME_MAX, session->request.text);
    return 0;
}

/* /proc's links lead to a guest's open files, which may be in no directory. */
struct location file_session_location(const struct file_session *session, unsigned flags)
{
    flags |= session->request.flags & FILES_FOLLOW ? WALK_FOLLOW : 0;
    return (struct location){NULL, session->request.name, flags | WALK_NO_MAGIC_LINKS};
}

/* Leaves out those that the caller may not read, that hold a NUL, or for which there is no room. */
static void collect_xattrs(struct file_session *session, const struct path *path)
{
    AUTO_BUFFER struct buffer names = BUFFER_INIT(XATTR_LIST_MAX), value = BUFFER_INIT(XATTR_SIZE_MAX);
    struct buffer *out = &session->xattrs;
    size_t skipped = strlen(session->xattr_prefix);
    vfs_xattr_list(&session->caller, path, &names);
    names_for_each (name, &names) {
        size_t before = out->size;
        buffer_truncate(&value, 0);
        if (strncmp(name, session->xattr_prefix, skipped) != 0 ||
            vfs_xattr_get(&session->caller, path, name, &value) || strlen(buffer_text(&value)) != value.size)
            continue;
        buffer_printf(out, "%s%c%s%c", name + skipped, '\0', buffer_text(&value), '\0');
        if (out->failed)
            buffer_truncate(out, before);
    }
}

static void note_host_directory(struct inode *inode, struct files_message *out)
{
    while (inode->ops->followed) {
        const struct dentry *lower = inode->ops->followed(inode, "");
        if (!lower)
            return;
        inode = lower->inode;
    }
    if (!inode->fs->host_backed)
        return;
    out->flags |= FILES_ON_HOST;
    out->status.device = inode->device;
    out->status.inode = inode->number;
}

int file_session_describe(struct file_session *session, const struct path *path, struct files_message *out)
{
    struct stat status;
    int err = vfs_stat(&session->caller, path, &status);
    *session->target = '\0';
    if (!err && S_ISLNK(status.st_mode))
        err = vfs_readlink(&session->caller, path, session->target);
    if (err)
        return err;
    out->status = (struct files_status){status.st_mode, status.st_uid, status.st_gid, status.st_nlink,
                                        status.st_size, status.st_dev, status.st_ino, status.st_mtim};
    if (S_ISDIR(status.st_mode))
        note_host_directory(path->dentry->inode, out);
    buffer_truncate(&session->xattrs, 0);
    if (*session->xattr_prefix)
        collect_xattrs(session, path);
    out->text = session->target;
    out->data = session->xattrs.data;
    out->size = session->xattrs.size;
    return 0;
}

int files_on_stat(struct file_session *session)
{
    AUTO_PATH struct path path = {0};
    const struct location location = file_session_location(session, WALK_ATTRIBUTES | WALK_TO(AUDIT_LOCATE));
    int err = walk(&session->caller, &location, &path);
    if (!err)
        err = file_session_describe(session, &path, &session->answer);
    if (!err && path_format(&path, &session->caller.fs->root->path, session->path, NULL) >= 0)
        session->answer.name = session->path;
    return err;
}

int file_session_make_parents(struct file_session *session, const char *path)
{
    if (!(session->request.flags & FILES_PARENTS))
        return 0;
    struct caller *caller = &session->caller;
    AUTO_PATH struct path at = path_get(&caller->fs->root->path);
    for (;;) {
        char name[PATH_MAX];
        path += strspn(path, "/");
        size_t length = strcspn(path, "/");
        *(char *)mempcpy(name, path, length) = '\0';
        path += length;
        if (!path[strspn(path, "/")])
            return 0;
        struct path next;
        const struct location location = {&at, name, WALK_NO_MAGIC_LINKS | WALK_FOLLOW | WALK_DIRECTORY};
        int err = walk(caller, &location, &next);
        if (err == -ENOENT)
            err = vfs_make(caller, &location, (struct inode_spec){.mode = S_IFDIR | PARENT_MODE}, &next);
        if (err)
            return err == -EEXIST ? -ENOTDIR : err;
        path_put(&at);
        at = next;
    }
}

int files_on_mkdir(struct file_session *session)
{
    const struct location location = file_session_location(session, 0);
    const struct inode_spec spec = {.mode = S_IFDIR | (session->request.status.mode & ALLPERMS)};
    return file_session_make_parents(session, location.text)
               ?: vfs_make(&session->caller, &location, spec, NULL);
}

int files_on_rename(struct file_session *session)
{
    const struct location from = file_session_location(session, 0);
    const struct location to = {NULL, session->request.text, WALK_NO_MAGIC_LINKS};
    AUTO_PATH struct path moved = {0};
    const struct location source = location_for(&from, AUDIT_RENAME);
    int err = walk(&session->caller, &source, &moved);
    if (!err)
        err = file_session_make_parents(session, to.text);
    return err ?: vfs_rename(&session->caller, &from, &to, 0);
}

static int remove_next(struct file_session *session)
{
    struct walker *walker = &session->walker;
    struct caller *caller = &session->caller;
    int event = walker_next(caller, walker), err = event < 0 ? event : walker->err;
    if (!err && !walker->level) {
        const struct location top = file_session_location(session, 0);
        return vfs_rmdir(caller, &top);
    }
    if (!err) {
        const struct location location = walker_location(walker);
        if (event == WALKER_LEAVE)
            err = vfs_rmdir(caller, &location);
        else if (S_ISDIR(walker->current.dentry->inode->mode))
            err = walker_enter(caller, walker);
        else
            err = vfs_unlink(caller, &location);
    }
    if (!err || err == -ENOENT)
        return STEP_AGAIN;
    snprintf(session->path, sizeof(session->path), "%s", buffer_text(&walker->path));
    session->answer.name = session->path;
    return err;
}

int files_on_remove(struct file_session *session)
{
    struct caller *caller = &session->caller;
    const struct location location = file_session_location(session, 0);
    const struct location found = location_for(&location, AUDIT_UNLINK);
    AUTO_PATH struct path path = {0};
    int err = walk(caller, &found, &path);
    if (err)
        return err;
    if (!S_ISDIR(path.dentry->inode->mode))
        return vfs_unlink(caller, &location);
    /* Any other failure, as for "/" or a mount point, would come again after everything had been removed. */
    err = vfs_rmdir(caller, &location);
    if (err != -ENOTEMPTY || !(session->request.flags & FILES_RECURSIVE) ||
        !strcmp(basename(location.text), ".."))
        return err;
    session->step = remove_next;
    return walker_begin(&session->walker, &path, location.text)
               ?: walker_enter(caller, &session->walker) ?: STEP_AGAIN;
}
