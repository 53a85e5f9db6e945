/* Extended attributes. Each call comes in three forms, which differ in how they name the file. */
#include <sys/xattr.h>

#include "sentry/syscalls/handlers.h"
#include "sentry/vfs/attributes.h"
#include "sentry/vfs/denial.h"

typedef long xattr_action(struct task *task, const struct path *path, const struct call *call);

static int read_name(struct task *task, guest_address from, char name[XATTR_NAME_MAX + 1])
{
    ssize_t length = guest_read_string(task->caller.memory, from, name, XATTR_NAME_MAX + 1);
    return length == -EFAULT ? -EFAULT : length <= 0 ? -ERANGE : 0;
}

/* With no room given, the question is how much is needed. */
static long put_result(struct task *task, const struct buffer *result, guest_address to, uint64_t room)
{
    if (room && result->size > room)
        return -ERANGE;
    return room && task_write(task, to, result->data, result->size) ? -EFAULT : (long)result->size;
}

static long get(struct task *task, const struct path *path, const struct call *call)
{
    char name[XATTR_NAME_MAX + 1];
    AUTO_BUFFER struct buffer value = BUFFER_INIT(XATTR_SIZE_MAX);
    int err = read_name(task, call->arg[1], name);
    if (!err)
        err = vfs_xattr_get(&task->caller, path, name, &value);
    return err ? err : put_result(task, &value, call->arg[2], call->arg[3]);
}

static long list(struct task *task, const struct path *path, const struct call *call)
{
    AUTO_BUFFER struct buffer names = BUFFER_INIT(XATTR_LIST_MAX);
    int err = vfs_xattr_list(&task->caller, path, &names);
    return err ? err : put_result(task, &names, call->arg[1], call->arg[2]);
}

static long set(struct task *task, const struct path *path, const struct call *call)
{
    static char value[XATTR_SIZE_MAX];
    char name[XATTR_NAME_MAX + 1];
    int flags = call->arg[4];
    int err = flags & ~(XATTR_CREATE | XATTR_REPLACE) ? -EINVAL : read_name(task, call->arg[1], name);
    if (!err)
        err = call->arg[3] > sizeof(value) ? -E2BIG : task_read(task, call->arg[2], value, call->arg[3]);
    return err ? err : vfs_xattr_set(&task->caller, path, name, value, call->arg[3], flags);
}

static long remove(struct task *task, const struct path *path, const struct call *call)
{
    char name[XATTR_NAME_MAX + 1];
    int err = read_name(task, call->arg[1], name);
    return err ? err : vfs_xattr_set(&task->caller, path, name, NULL, 0, 0);
}

static long by_path(struct task *task, const struct call *call, int flags, xattr_action *action)
{
    AUTO_PATH struct path path = {0};
    bool reads = action == get || action == list;
    int err = (reads ? guest_path_inspect : guest_path_find)(task, AT_FDCWD, call->arg[0], flags, &path);
    if (err)
        return err;
    /* A denied file shows none. `ls -l` asks each file for its label and its ACL, and reports an EACCES. */
    if (reads && denial_covers((struct place){&path, NULL}))
        return action == get ? -ENODATA : 0;
    return action(task, &path, call);
}

static long by_descriptor(struct task *task, const struct call *call, xattr_action *action)
{
    const struct file *file = task_file(task, call->arg[0]);
    return file ? action(task, &file->path, call) : -EBADF;
}

#define THREE_FORMS(action) \
    long sys_##action##xattr(struct task *task, const struct call *call) \
    { \
        return by_path(task, call, 0, action); \
    } \
    long sys_l##action##xattr(struct task *task, const struct call *call) \
    { \
        return by_path(task, call, AT_SYMLINK_NOFOLLOW, action); \
    } \
    long sys_f##action##xattr(struct task *task, const struct call *call) \
    { \
        return by_descriptor(task, call, action); \
    }

THREE_FORMS(get)
THREE_FORMS(list)
THREE_FORMS(set)
THREE_FORMS(remove)
