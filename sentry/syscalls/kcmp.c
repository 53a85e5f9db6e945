/* kcmp, for what the sentry holds. Whether two processes share memory or signal handlers only the host knows.
 */
#include <linux/kcmp.h>

#include "sentry/syscalls/handlers.h"

enum comparison {
    EQUAL,
    LESS,
    GREATER,
    UNEQUAL, /* with no order, since the only one is that of the sentry's addresses */
};

static long compare_files(const struct task *first, const struct task *second, const struct call *call)
{
    const struct fd_entry *a = fd_table_entry(first->files, call->arg[3]);
    const struct fd_entry *b = fd_table_entry(second->files, call->arg[4]);
    if (!a || !b)
        return -EBADF;
    return a->file == b->file ? EQUAL : a->file->id < b->file->id ? LESS : GREATER;
}

long sys_kcmp(struct task *task, const struct call *call)
{
    const struct task *first = task_find(call->arg[0]), *second = task_find(call->arg[1]);
    if (!first || !second)
        return -ESRCH;
    if (!task_may_attach(task, first->process) || !task_may_attach(task, second->process))
        return -EPERM;
    switch ((unsigned)call->arg[2]) {
    case KCMP_FILE:
        return compare_files(first, second, call);
    case KCMP_FILES:
        return first->files == second->files ? EQUAL : UNEQUAL;
    case KCMP_FS:
        return first->caller.fs == second->caller.fs ? EQUAL : UNEQUAL;
    default:
        return (unsigned)call->arg[2] < KCMP_TYPES ? -EOPNOTSUPP : -EINVAL;
    }
}
