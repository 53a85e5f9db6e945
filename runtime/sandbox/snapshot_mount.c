#include "runtime/sandbox/snapshot_mount.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mounts.h"

#define STACK_BYTES (32 * KIB)

struct mount_task {
    int directory;
    int result;
};

static int detach(int directory)
{
    AUTO_CLOSE int tree = open_tree(directory, "", AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    int err = tree < 0 ? -errno : mounts_restrict(tree, false, MOUNTS_INERT | MOUNT_ATTR_RDONLY);
    return err ? err : fd_take(&tree);
}

/* A descriptor stays in the old mount namespace, but the working directory moves to the new one. */
static int detach_in_own_namespace(void *context)
{
    struct mount_task *task = context;
    task->result = fchdir(task->directory) || unshare(CLONE_NEWNS) ? -errno : detach(AT_FDCWD);
    return 0;
}

/* The child shares this process's memory and descriptors, and its exit sends no signal. */
static int detach_in_user_namespace(int directory)
{
    _Alignas(16) char stack[STACK_BYTES];
    struct mount_task task = {directory, -EINTR};
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t child = clone(detach_in_own_namespace, stack + sizeof(stack),
                        CLONE_NEWUSER | CLONE_VM | CLONE_VFORK | CLONE_FILES, &task);
    if (child < 0)
        task.result = -errno;
    else
        waitpid(child, NULL, __WALL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return task.result;
}

int snapshot_mount(int directory, struct error *error)
{
    struct statvfs status;
    if (!fstatvfs(directory, &status) && status.f_flag & ST_NOEXEC)
        return error_set(error, EACCES,
                         "csbx's store is mounted noexec, so no program of a snapshot could run; have "
                         "XDG_DATA_HOME name another place");
    int tree = detach(directory);
    if (tree == -EPERM)
        tree = detach_in_user_namespace(directory);
    if (tree == -EPERM || tree == -ENOSPC || tree == -EACCES)
        return error_system(error, -tree,
                            "cannot mount the snapshot without a user namespace (see csbx check)");
    return tree < 0 ? error_system(error, -tree, "cannot mount the snapshot") : tree;
}
