/* prctl and personality. */
#include <linux/securebits.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/prctl.h>

#include "sentry/kernel/personality.h"
#include "sentry/kernel/seccomp/filter.h"
#include "sentry/kernel/signals.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/syscalls/seccomp.h"

static long set_name(struct task *task, guest_address from)
{
    char name[TASK_NAME_BYTES] = "";
    if (guest_read_string(task->caller.memory, from, name, sizeof(name) - 1) == -EFAULT)
        return -EFAULT;
    strncpy(task->name, name, sizeof(task->name));
    return 0;
}

static long control_ambient(struct creds *creds, const struct call *call)
{
    uint64_t operation = call->arg[1], number = call->arg[2];
    if (call->arg[3] || call->arg[4] || number > (operation == PR_CAP_AMBIENT_CLEAR_ALL ? 0 : CAP_LAST_CAP))
        return -EINVAL;
    switch (operation) {
    case PR_CAP_AMBIENT_IS_SET:
        return (creds->ambient & CAPABILITY(number)) != 0;
    case PR_CAP_AMBIENT_RAISE:
        if (!(creds->permitted & creds->inheritable & CAPABILITY(number)) ||
            creds->securebits & SECBIT_NO_CAP_AMBIENT_RAISE)
            return -EPERM;
        creds->ambient |= CAPABILITY(number);
        return 0;
    case PR_CAP_AMBIENT_LOWER:
    case PR_CAP_AMBIENT_CLEAR_ALL:
        creds->ambient &= operation == PR_CAP_AMBIENT_LOWER ? ~CAPABILITY(number) : 0;
        return 0;
    default:
        return -EINVAL;
    }
}

/* Each bit is followed by one that locks it. */
static long set_securebits(struct creds *creds, uint64_t bits)
{
    unsigned locks = creds->securebits & SECURE_ALL_LOCKS;
    if (bits & ~(uint64_t)(SECURE_ALL_BITS | SECURE_ALL_LOCKS) ||
        (bits ^ creds->securebits) & (locks | locks >> 1))
        return -EPERM;
    creds->securebits = (unsigned)bits;
    return 0;
}

static long control_creds(struct creds *creds, const struct call *call)
{
    uint64_t value = call->arg[1];
    bool more_arguments = call->arg[2] || call->arg[3] || call->arg[4];
    switch ((int)call->arg[0]) {
    case PR_GET_KEEPCAPS:
        return (creds->securebits & SECBIT_KEEP_CAPS) != 0;
    case PR_SET_KEEPCAPS:
        if (value > 1 || creds->securebits & SECBIT_KEEP_CAPS_LOCKED)
            return value > 1 ? -EINVAL : -EPERM;
        return set_securebits(creds,
                              (creds->securebits & ~SECBIT_KEEP_CAPS) | (value ? SECBIT_KEEP_CAPS : 0));
    case PR_GET_SECUREBITS:
        return creds->securebits;
    case PR_SET_SECUREBITS:
        return creds_capable(creds, CAP_SETPCAP) ? set_securebits(creds, value) : -EPERM;
    case PR_CAPBSET_READ:
        return value > CAP_LAST_CAP ? -EINVAL : (creds->bounding & CAPABILITY(value)) != 0;
    case PR_CAPBSET_DROP:
        if (!creds_capable(creds, CAP_SETPCAP) || value > CAP_LAST_CAP)
            return creds_capable(creds, CAP_SETPCAP) ? -EINVAL : -EPERM;
        creds->bounding &= ~CAPABILITY(value);
        return 0;
    case PR_CAP_AMBIENT:
        return control_ambient(creds, call);
    case PR_GET_NO_NEW_PRIVS:
        return value || more_arguments ? -EINVAL : creds->no_new_privileges;
    case PR_SET_NO_NEW_PRIVS:
        if (value != 1 || more_arguments)
            return -EINVAL;
        creds->no_new_privileges = true;
        return 0;
    default:
        return -EINVAL;
    }
}

long sys_prctl(struct task *task, const struct call *call)
{
    struct process *process = task->process;
    uint64_t value = call->arg[1];
    switch ((int)call->arg[0]) {
    case PR_SET_PDEATHSIG:
        if (value > SIGNAL_MAX)
            return -EINVAL;
        task->parent_death_signal = (int)value;
        return 0;
    case PR_GET_PDEATHSIG:
        return task_write(task, value, &task->parent_death_signal, sizeof(int));
    case PR_SET_DUMPABLE:
        if (value > 1)
            return -EINVAL;
        process->dumpable = value;
        return 0;
    case PR_GET_DUMPABLE:
        return process->dumpable;
    case PR_SET_NAME:
        return set_name(task, value);
    case PR_GET_NAME:
        return task_write(task, value, task->name, sizeof(task->name));
    case PR_SET_TIMERSLACK:
        task->timer_slack = value ? MIN(value, INT64_MAX) : task->default_timer_slack;
        return 0;
    case PR_GET_TIMERSLACK:
        return (long)task->timer_slack;
    case PR_SET_CHILD_SUBREAPER:
        process->subreaper = value;
        return task_pass_on(task, NULL);
    case PR_GET_CHILD_SUBREAPER:
        return task_write(task, value, &(int){process->subreaper}, sizeof(int));
    case PR_GET_SECCOMP:
        return filter_mode(task);
    case PR_SET_SECCOMP:
        return seccomp_set_mode(task, value, call->arg[2]);
    case PR_SET_MM: /* no guest has CAP_SYS_RESOURCE on the host */
        return -EPERM;
    /* As under Yama with a ptrace_scope of 0, which restricts nobody. */
    case PR_SET_PTRACER:
        return (int)value == -1 || process_for_id(task, (pid_t)value) ? 0 : -EINVAL;
    case PR_GET_TIMING:
        return 0;
    default:
        return control_creds(&task->caller.creds, call);
    }
}

long sys_personality(struct task *task, const struct call *call)
{
    unsigned before = task->personality, wanted = call->arg[0];
    if (wanted == UINT32_MAX)
        return before;
    /*
     * These would have to change what the host does. The others mean nothing to a 64-bit process, or are
     * kept.
     */
    if (wanted & (ADDR_COMPAT_LAYOUT | READ_IMPLIES_EXEC | UNAME26))
        return -EINVAL;
    long err = personality_set(task, wanted);
    return err ? err : before;
}
