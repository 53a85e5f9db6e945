/*
 * Files of a tmpfs that is mounted nowhere. Each is a host memfd, so the host enforces its seals on mappings.
 */
#include <errno.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "sentry/fs/tmpfs/node.h"
#include "sentry/kernel/memory/shared_accounting.h"
#include "sentry/vfs/open.h"

int tmpfs_create_memfd(struct caller *caller, const char *name, unsigned flags, struct file **out)
{
    static struct tmpfs fs;
    if (!fs.ops)
        tmpfs_init(&fs, &(struct tmpfs_options){.backing = -1});

    const struct creds *creds = &caller->creds;
    struct inode_spec spec = {S_IFREG | ACCESSPERMS, creds->user.filesystem, creds->group.filesystem,
                              .target = NULL};
    struct tmpfs_node *node = tmpfs_node_create(&fs, &spec);
    AUTO_PATH struct path path = {mount_internal(), node ? dentry_create(NULL, name, &node->inode) : NULL};
    if (!path.dentry)
        return -ENOMEM;
    node->inode.links = 0;
    path.dentry->unlinked = true;

    int fd = memfd_create("guest", MFD_CLOEXEC | flags);
    if (fd < 0)
        return fd_result(fd);
    int err = host_file_create(&fs, fd, &node->host) ?: shared_accounting_add_memfd(fd);
    if (!err)
        err = vfs_open_path(caller, &path, O_RDWR, out);
    /* As in Linux, this first descriptor does not keep the file from being run. */
    if (!err) {
        (*out)->counted_as_writer = false;
        node->inode.writers = 0;
    }
    return err;
}
