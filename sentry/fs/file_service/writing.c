/* The file service's requests and records that take files and trees from the client. */
#include <errno.h>
#include <linux/xattr.h>
#include <stdio.h>
#include <string.h>

#include "base/acl.h"
#include "sentry/fs/file_service/session.h"
#include "sentry/vfs/attributes.h"
#include "sentry/vfs/names.h"
#include "sentry/vfs/open.h"
#include "sentry/vfs/permission.h"
#include "sentry/vfs/tree.h"

static bool has_prefix(const char *name, const char *prefix)
{
    return !strncmp(name, prefix, strlen(prefix));
}

/* The draft may have got another ACL, and so another mode, from its directory. */
static int inherit_acl(struct caller *caller, const struct path *old, const struct path *new)
{
    AUTO_BUFFER struct buffer wanted = BUFFER_INIT(XATTR_SIZE_MAX), present = BUFFER_INIT(XATTR_SIZE_MAX);
    mode_t mode = old->dentry->inode->mode & ACCESSPERMS;
    int err = vfs_xattr_get(caller, old, ACL_ACCESS_NAME, &wanted);
    if (err && err != -ENODATA)
        return err == -EOPNOTSUPP ? 0 : err;
    if (!err || !vfs_xattr_get(caller, new, ACL_ACCESS_NAME, &present))
        err = vfs_xattr_set(caller, new, ACL_ACCESS_NAME, wanted.data, wanted.size, 0);
    /* A list that names unmapped ids cannot be set, so the file has to be rewritten in place. */
    if (err && err != -ENODATA)
        return err == -EINVAL ? -EPERM : err;
    err = dentry_refresh(caller, new->dentry);
    return err || (new->dentry->inode->mode &ACCESSPERMS) == mode ? err : vfs_chmod(caller, new, mode);
}

/* Gives a draft what writing in place would have kept of the `old` file. */
static int inherit_attributes(struct file_session *session, const struct path *old)
{
    struct caller *caller = &session->caller;
    const struct path *new = &session->draft.file->path;
    const struct inode *was = old->dentry->inode, *is = new->dentry->inode;
    AUTO_BUFFER struct buffer names = BUFFER_INIT(XATTR_LIST_MAX), value = BUFFER_INIT(XATTR_SIZE_MAX);
    int err = was->uid == is->uid && was->gid == is->gid ? 0 : vfs_chown(caller, new, was->uid, was->gid);
    vfs_xattr_list(caller, old, &names);
    names_for_each (name, &names) {
        buffer_truncate(&value, 0);
        if (!err && has_prefix(name, XATTR_USER_PREFIX))
            err = vfs_xattr_get(caller, old, name, &value)
                      ?: vfs_xattr_set(caller, new, name, buffer_text(&value), value.size, 0);
    }
    return err ?: inherit_acl(caller, old, new);
}

static int begin_replacement(struct file_session *session, const struct path *old)
{
    struct caller *caller = &session->caller;
    const struct path directory = {old->mount, old->dentry->parent};
    if (old->dentry == old->mount->root || old->dentry->inode->links > 1)
        return -EBUSY;
    int err = permission_check_remove(caller, &directory, old->dentry);
    if (!err)
        err = draft_begin(caller, &session->draft, &directory, old->dentry->name);
    if (!err)
        err = draft_open(caller, &session->draft, old->dentry->inode->mode & ACCESSPERMS);
    return err ?: inherit_attributes(session, old);
}

/*
 * A file is rewritten in place only if a new one cannot stand in for it: it is a mount point, has other
 * names, or its directory or its owner is not the caller's to change.
 */
static int begin_rewriting(struct file_session *session, const struct path *old)
{
    struct caller *caller = &session->caller;
    const struct inode *inode = old->dentry->inode;
    if (!S_ISREG(inode->mode) || !inode->ops->xattr_set)
        return S_ISDIR(inode->mode) ? -EISDIR : -EINVAL;
    int err = permission_check_path(caller, old, W_OK);
    if (err)
        return err;
    err = begin_replacement(session, old);
    if (err != -EBUSY && err != -EACCES && err != -EPERM)
        return err;
    draft_drop(caller, &session->draft);
    return vfs_open(caller, &(struct location){old, "", WALK_EMPTY}, O_WRONLY | O_TRUNC | O_NONBLOCK, 0,
                    &session->draft.file);
}

int files_on_create(struct file_session *session)
{
    struct caller *caller = &session->caller;
    const struct location location = file_session_location(session, WALK_CREATES_FILE | WALK_TO(AUDIT_WRITE));
    AUTO_PATH struct path old = {0};
    AUTO_LAST_STEP struct last_step missing = {0};
    files_on_close(session);
    int err = file_session_make_parents(session, location.text);
    if (!err)
        err = walk_for_create(caller, &location, &old, &missing);
    if (missing.dir.dentry && !missing.more_follows)
        err = draft_begin(caller, &session->draft, &missing.dir, missing.name)
                  ?: draft_open(caller, &session->draft, session->request.status.mode);
    else if (!err)
        err = begin_rewriting(session, &old);
    if (err)
        draft_drop(caller, &session->draft);
    return err;
}

/* Replaces the extended attributes that have the session's prefix by those in the request. */
static int replace_xattrs(struct file_session *session, const struct path *path)
{
    const char *prefix = session->xattr_prefix;
    AUTO_BUFFER struct buffer names = BUFFER_INIT(XATTR_LIST_MAX), pairs = BUFFER_INIT(FILES_MAX_XATTR_BYTES);
    int err = 0;
    vfs_xattr_list(&session->caller, path, &names);
    names_for_each (name, &names)
        if (!err && has_prefix(name, prefix))
            err = vfs_xattr_set(&session->caller, path, name, NULL, 0, 0);

    buffer_append(&pairs, session->request.data, session->request.size);
    const char *key = NULL;
    names_for_each (text, &pairs) {
        char name[XATTR_NAME_MAX + 1];
        if (key && !err)
            err = snprintf(name, sizeof(name), "%s%s", prefix, key) > XATTR_NAME_MAX
                      ? -ERANGE
                      : vfs_xattr_set(&session->caller, path, name, text, strlen(text), 0);
        key = key ? NULL : text;
    }
    return pairs.failed ? -E2BIG : err;
}

int files_on_commit(struct file_session *session)
{
    struct draft *draft = &session->draft;
    int err = session->failure ?: draft->file ? 0 : -EBADF;
    if (!err && *session->xattr_prefix)
        err = replace_xattrs(session, &draft->file->path);
    if (!err)
        err = file_session_describe(session, &draft->file->path, &session->answer);
    if (!err)
        err = draft_commit(&session->caller, draft);
    files_on_close(session);
    return err;
}

int files_on_close(struct file_session *session)
{
    int failure = session->failure;
    if (failure)
        session->answer.name = session->path;
    session->failure = 0;
    draft_drop(&session->caller, &session->draft);
    file_put(session->file);
    session->file = NULL;
    buffer_for_each (directory, &session->directories, struct path)
        path_put(directory);
    buffer_free(&session->directories);
    return failure;
}

static struct path *innermost_directory(const struct file_session *session)
{
    const struct buffer *directories = &session->directories;
    return directories->size ? (struct path *)(void *)(directories->data + directories->size) - 1 : NULL;
}

static int push_directory(struct file_session *session, const struct path *directory)
{
    struct path *room = buffer_extend(&session->directories, sizeof(*room));
    if (room)
        *room = path_get(directory);
    return room ? 0 : -ENOMEM;
}

int files_on_put(struct file_session *session)
{
    AUTO_PATH struct path top = {0};
    const struct location location = file_session_location(session, WALK_DIRECTORY | WALK_TO(AUDIT_WRITE));
    files_on_close(session);
    return walk(&session->caller, &location, &top) ?: push_directory(session, &top);
}

static int set_time(struct file_session *session, const struct path *path)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, session->request.status.modified};
    return vfs_set_times(&session->caller, path, times);
}

/* It is the owner's to write in until its end, whatever its mode. A symlink in its place is not followed. */
static int begin_directory(struct file_session *session, const struct path *outer)
{
    const struct files_message *entry = &session->request;
    const struct location location = {outer, entry->name, WALK_DIRECTORY | WALK_TO(AUDIT_MKDIR)};
    const struct inode_spec spec = {.mode = S_IFDIR | S_IRWXU | (entry->status.mode & ACCESSPERMS)};
    AUTO_PATH struct path directory = {0};
    int err = walk(&session->caller, &location, &directory);
    if (err == -ENOENT)
        err = vfs_make(&session->caller, &location, spec, &directory);
    return err ?: push_directory(session, &directory);
}

/* A directory that was there, and that the caller may not change, stays as it is. */
static int end_directory(struct file_session *session)
{
    struct path *directory = innermost_directory(session);
    mode_t mode = session->request.status.mode & ALLPERMS;
    int err = 0;
    if (!(session->request.flags & FILES_KEEP)) {
        if ((directory->dentry->inode->mode & ALLPERMS) != mode)
            err = vfs_chmod(&session->caller, directory, mode);
        err = err ?: file_session_set_acls(session, directory) ?: set_time(session, directory);
    }
    if (err && err != -EPERM && err != -EROFS)
        return err;
    path_put(directory);
    buffer_truncate(&session->directories, session->directories.size - sizeof(*directory));
    return 0;
}

static int make_hard_link(struct file_session *session)
{
    const struct path *top = (const void *)session->directories.data;
    const struct location first = {top, session->request.text,
                                   WALK_BENEATH | WALK_NO_SYMLINKS | WALK_TO(AUDIT_LINK)};
    AUTO_PATH struct path existing = {0};
    return walk(&session->caller, &first, &existing)
               ?: draft_link(&session->caller, &session->draft, &existing);
}

static int begin_entry(struct file_session *session, const struct path *directory)
{
    const struct files_message *entry = &session->request;
    struct caller *caller = &session->caller;
    struct draft *draft = &session->draft;
    mode_t mode = entry->status.mode;
    if (S_ISDIR(mode))
        return begin_directory(session, directory);
    int err = draft_begin(caller, draft, directory, entry->name);
    if (err)
        return err;
    if (entry->flags & FILES_HARD_LINK)
        return make_hard_link(session) ?: draft_commit(caller, draft);
    if (S_ISREG(mode))
        return draft_open(caller, draft, mode);
    if (S_ISLNK(mode) ? !*entry->text : !S_ISFIFO(mode))
        return -EINVAL;
    const struct inode_spec spec = {S_ISLNK(mode) ? S_IFLNK | ACCESSPERMS : mode,
                                    .target = S_ISLNK(mode) ? entry->text : NULL};
    AUTO_PATH struct path made = {0};
    return draft_make(caller, draft, spec, &made) ?: set_time(session, &made) ?: draft_commit(caller, draft);
}

static int write_data(struct file_session *session)
{
    const struct files_message *record = &session->request;
    off_t offset = (off_t)record->number;
    for (size_t done = 0; done < record->size;) {
        struct io io = io_for_local((char *)record->data + done, record->size - done);
        ssize_t written = file_write(&session->caller, session->draft.file, &io, &offset);
        if (written <= 0)
            return written ? (int)written : -EIO;
        done += (size_t)written;
    }
    return 0;
}

static int end_file(struct file_session *session)
{
    struct caller *caller = &session->caller;
    const struct path *path = &session->draft.file->path;
    off_t size = (off_t)session->request.status.size;
    if (session->request.error) {
        draft_drop(caller, &session->draft);
        return 0;
    }
    int err = dentry_refresh(caller, path->dentry);
    if (!err && path->dentry->inode->size != size)
        err = vfs_truncate(caller, path, size);
    return err ?: file_session_set_acls(session, path) ?: set_time(session, path) ?: draft_commit(caller, &session->draft);
}

static int take_record(struct file_session *session)
{
    const struct path *directory = innermost_directory(session);
    enum files_type type = session->request.type;
    if (session->draft.file)
        return type == FILES_DATA       ? write_data(session)
               : type == FILES_END_FILE ? end_file(session)
                                        : -EPROTO;
    if (directory && type == FILES_ENTRY)
        return begin_entry(session, directory);
    return directory && type == FILES_END_DIRECTORY ? end_directory(session) : -EPROTO;
}

static void note_failed_path(struct file_session *session, const char *name)
{
    const struct path *directory = innermost_directory(session);
    int length =
        directory ? path_format(directory, &session->caller.fs->root->path, session->path, NULL) : -1;
    if (length < 0)
        *session->path = '\0';
    else if (*name)
        snprintf(session->path + length, sizeof(session->path) - (size_t)length, "%s%s",
                 length > 1 ? "/" : "", name);
}

int files_on_record(struct file_session *session)
{
    const struct files_message *record = &session->request;
    char name[NAME_MAX + 1];
    snprintf(name, sizeof(name), "%.*s", NAME_MAX,
             record->type == FILES_ENTRY ? record->name : session->draft.name);
    int err = session->failure ? 0 : take_record(session);
    if (!err || err == FILE_BUSY)
        return err;
    session->failure = err;
    note_failed_path(session, name);
    draft_drop(&session->caller, &session->draft);
    file_session_send(session, (struct files_message){FILES_FAILED, .error = -err, .name = session->path});
    return 0;
}
