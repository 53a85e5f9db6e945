#include "sentry/syscalls/seccomp.h"

#include "sentry/kernel/seccomp/filter.h"
#include "sentry/syscalls/handlers.h"

/* There is no kernel log for LOG to write to, and no filter turns on what SPEC_ALLOW would leave off. */
#define FILTER_FLAGS \
    (SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH | SECCOMP_FILTER_FLAG_LOG | \
     SECCOMP_FILTER_FLAG_SPEC_ALLOW)

static long add_filter(struct task *task, unsigned flags, guest_address from)
{
    static struct sock_filter code[BPF_MAXINSNS];
    const struct creds *creds = &task->caller.creds;
    struct {
        uint16_t count;
        guest_address code;
    } program;
    if (flags & ~FILTER_FLAGS)
        return -EINVAL;
    if (task_read(task, from, &program, sizeof(program)))
        return -EFAULT;
    if (!program.count || program.count > ARRAY_SIZE(code))
        return -EINVAL;
    if (!creds->no_new_privileges && !creds_capable(creds, CAP_SYS_ADMIN))
        return -EACCES;
    int err = program.code ? task_read(task, program.code, code, program.count * sizeof(*code)) : -EINVAL;
    long result = err ? err : filter_install(task, code, program.count, flags & SECCOMP_FILTER_FLAG_TSYNC);
    return result > 0 && flags & SECCOMP_FILTER_FLAG_TSYNC_ESRCH ? -ESRCH : result;
}

static long check_action(struct task *task, guest_address from)
{
    static const uint32_t available[] = {
        SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_KILL_THREAD, SECCOMP_RET_TRAP,  SECCOMP_RET_ERRNO,
        SECCOMP_RET_TRACE,        SECCOMP_RET_LOG,         SECCOMP_RET_ALLOW,
    };
    uint32_t action;
    if (task_read(task, from, &action, sizeof(action)))
        return -EFAULT;
    for (size_t i = 0; i < ARRAY_SIZE(available); i++)
        if (action == available[i])
            return 0;
    return -EOPNOTSUPP;
}

long sys_seccomp(struct task *task, const struct call *call)
{
    unsigned flags = call->arg[1];
    switch ((unsigned)call->arg[0]) {
    case SECCOMP_SET_MODE_STRICT:
        return flags || call->arg[2] ? -EINVAL : filter_enter_strict_mode(task);
    case SECCOMP_SET_MODE_FILTER:
        return add_filter(task, flags, call->arg[2]);
    case SECCOMP_GET_ACTION_AVAIL:
        return flags ? -EINVAL : check_action(task, call->arg[2]);
    default:
        return -EINVAL;
    }
}

long seccomp_set_mode(struct task *task, uint64_t mode, guest_address program)
{
    if (mode == SECCOMP_MODE_STRICT)
        return filter_enter_strict_mode(task);
    return mode == SECCOMP_MODE_FILTER ? add_filter(task, 0, program) : -EINVAL;
}
