#include "base/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"

int mounts_restrict(int mount, bool recursive, uint64_t attributes)
{
    struct mount_attr change = {.attr_set = attributes, .propagation = MS_PRIVATE};
    return (int)errno_result(
        mount_setattr(mount, "", AT_EMPTY_PATH | (recursive ? AT_RECURSIVE : 0), &change, sizeof(change)));
}

int mounts_detach(const char *path, bool recursive, uint64_t attributes)
{
    AUTO_CLOSE int tree =
        open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | (recursive ? AT_RECURSIVE : 0));
    int err = tree < 0 ? -errno : mounts_restrict(tree, true, attributes);
    return err ? err : fd_take(&tree);
}

int mounts_seal_around(const char *directory)
{
    char path[PATH_MAX];
    struct mount_attr change = {.attr_set = MOUNT_ATTR_RDONLY};
    snprintf(path, sizeof(path), "%s", directory);
    /* EINVAL is the answer for any directory but a mount's top. */
    while (mount_setattr(AT_FDCWD, path, 0, &change, sizeof(change))) {
        char *slash = strrchr(path, '/');
        if (errno != EINVAL || !slash)
            return -errno;
        *slash = '\0';
    }
    return 0;
}

int mounts_create(const char *type, const char *const *options, unsigned attributes)
{
    AUTO_CLOSE int context = fsopen(type, FSOPEN_CLOEXEC);
    if (context < 0)
        return -errno;
    for (; *options; options += 2)
        if (fsconfig(context, FSCONFIG_SET_STRING, options[0], options[1], 0))
            return -errno;
    if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
        return -errno;
    return (int)errno_result(fsmount(context, FSMOUNT_CLOEXEC, attributes));
}

static int pivot(int root)
{
    /* This stacks the old root on the new one, from where it can be detached. */
    return fchdir(root) || syscall(SYS_pivot_root, ".", ".") || umount2(".", MNT_DETACH) || chdir("/")
               ? -errno
               : 0;
}

int mounts_pivot_to_empty_root(void)
{
    AUTO_CLOSE int root = mounts_create("tmpfs", (const char *[]){"mode", "0555", NULL},
                                        MOUNTS_INERT | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY);
    if (root < 0)
        return root;
    return move_mount(root, "", AT_FDCWD, "/", MOVE_MOUNT_F_EMPTY_PATH) ? -errno : pivot(root);
}

int mounts_pivot(int root)
{
    return root < 0 ? mounts_pivot_to_empty_root() : pivot(root);
}

bool mounts_is_directory(int tree)
{
    struct stat status;
    return !fstat(tree, &status) && S_ISDIR(status.st_mode);
}
