/* The ACLs of the files and directories in a copy. */
#include <errno.h>
#include <linux/limits.h>
#include <string.h>

#include "base/acl.h"
#include "base/memory.h"
#include "protocol/snapshot/format.h"
#include "sentry/fs/file_service/session.h"
#include "sentry/vfs/attributes.h"

void file_session_attach_acls(struct file_session *session, const struct path *path,
                              struct files_message *end)
{
    static const char *const names[] = {ACL_ACCESS_NAME, ACL_DEFAULT_NAME};
    AUTO_BUFFER struct buffer value = BUFFER_INIT(XATTR_SIZE_MAX);
    buffer_truncate(&session->xattrs, 0);
    for (size_t i = 0; i < (S_ISDIR(path->dentry->inode->mode) ? 2U : 1U); i++) {
        buffer_truncate(&value, 0);
        if (!vfs_xattr_get(&session->caller, path, names[i], &value))
            snapshot_append_xattr(&session->xattrs,
                                  (struct snapshot_xattr){names[i], value.data, value.size});
    }
    end->data = session->xattrs.data;
    end->size = session->xattrs.size;
}

/* Where the list cannot be held, the file's group must not gain what the mask allowed. */
static int do_without(struct caller *caller, const struct path *path, struct snapshot_xattr list)
{
    AUTO_FREE void *copy = memory_copy(list.value, list.size);
    struct acl acl;
    if (!copy || acl_view(copy, list.size, &acl))
        return copy ? -EINVAL : -ENOMEM;
    return vfs_chmod(caller, path, acl_mode_without(acl, path->dentry->inode->mode));
}

int file_session_set_acls(struct file_session *session, const struct path *path)
{
    struct reader lists = READER_INIT(session->request.data, session->request.size);
    int err = 0;
    for (struct snapshot_xattr list;
         !err && snapshot_next_xattr(&lists, &list) && acl_is_attribute(list.name);) {
        err = vfs_xattr_set(&session->caller, path, list.name, list.value, list.size, 0);
        if (err == -EOPNOTSUPP || err == -EINVAL)
            err = strcmp(list.name, ACL_ACCESS_NAME) != 0 ? 0 : do_without(&session->caller, path, list);
    }
    return err;
}
