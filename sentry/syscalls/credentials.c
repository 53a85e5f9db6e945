/* User and group ids, and capabilities. */
#include "sentry/kernel/credentials.h"

#include "sentry/syscalls/handlers.h"

static long put_three_ids(struct task *task, const struct ids *ids, const struct call *call)
{
    const uint32_t values[] = {ids->real, ids->effective, ids->saved};
    int err = 0;
    for (size_t i = 0; !err && i < ARRAY_SIZE(values); i++)
        err = task_write(task, call->arg[i], &values[i], sizeof(*values));
    return err;
}

#define HANDLER(name, result) \
    long sys_##name(struct task *task, const struct call *call) \
    { \
        return result; \
    }

/* The same seven calls exist for users ("uid") and for groups ("gid"). */
#define ID_CALLS(suffix, field, kind) \
    HANDLER(get##suffix, task->caller.creds.field.real) \
    HANDLER(gete##suffix, task->caller.creds.field.effective) \
    HANDLER(getres##suffix, put_three_ids(task, &task->caller.creds.field, call)) \
    HANDLER(set##suffix, task_set_id(task, kind, call->arg[0])) \
    HANDLER(setre##suffix, task_set_real_and_effective(task, kind, call->arg[0], call->arg[1])) \
    HANDLER(setres##suffix, task_set_three_ids(task, kind, call->arg[0], call->arg[1], call->arg[2])) \
    HANDLER(setfs##suffix, task_set_filesystem_id(task, kind, call->arg[0]))

ID_CALLS(uid, user, USER_IDS)
ID_CALLS(gid, group, GROUP_IDS)

long sys_getgroups(struct task *task, const struct call *call)
{
    const struct groups *groups = task->caller.creds.groups;
    int room = call->arg[0], count = groups ? (int)groups->count : 0;
    if (room && room < count)
        return -EINVAL;
    if (room && groups && task_write(task, call->arg[1], groups->ids, groups->count * sizeof(gid_t)))
        return -EFAULT;
    return count;
}

long sys_setgroups(struct task *task, const struct call *call)
{
    static gid_t ids[NGROUPS_MAX];
    size_t count = (unsigned)call->arg[0];
    if (!creds_capable(&task->caller.creds, CAP_SETGID))
        return -EPERM;
    int err = count > NGROUPS_MAX ? -EINVAL : task_read(task, call->arg[1], ids, count * sizeof(*ids));
    for (size_t i = 0; !err && i < count; i++)
        if (ids[i] == ID_UNCHANGED)
            return -EINVAL;
    return err ? err : creds_set_groups(&task->caller.creds, ids, count);
}

/* Returns how many 32-bit halves the caller's version has, or -errno. An unknown one is told ours. */
static int read_header(struct task *task, guest_address from, struct __user_cap_header_struct *header)
{
    if (task_read(task, from, header, sizeof(*header)))
        return -EFAULT;
    if (header->version == _LINUX_CAPABILITY_VERSION_1)
        return 1;
    if (header->version == _LINUX_CAPABILITY_VERSION_2 || header->version == _LINUX_CAPABILITY_VERSION_3)
        return 2;
    return task_write(task, from, &(uint32_t){_LINUX_CAPABILITY_VERSION_3}, sizeof(uint32_t)) ?: -EINVAL;
}

long sys_capget(struct task *task, const struct call *call)
{
    struct __user_cap_header_struct header;
    int halves = read_header(task, call->arg[0], &header);
    if (halves < 0 || !call->arg[1])
        return halves == -EFAULT || call->arg[1] ? halves : 0;
    const struct task *target = header.pid ? task_find(header.pid) : task;
    const struct process *zombie = target ? NULL : process_find(header.pid);
    if (!target && !zombie)
        return header.pid < 0 ? -EINVAL : -ESRCH;
    const struct creds *creds = target ? &target->caller.creds : process_creds(zombie);
    const struct __user_cap_data_struct data[2] = {
        {(uint32_t)creds->effective, (uint32_t)creds->permitted, (uint32_t)creds->inheritable},
        {creds->effective >> 32, creds->permitted >> 32, creds->inheritable >> 32},
    };
    return task_write(task, call->arg[1], data, (size_t)halves * sizeof(*data));
}

long sys_capset(struct task *task, const struct call *call)
{
    struct __user_cap_header_struct header;
    struct __user_cap_data_struct data[2] = {{0}};
    int halves = read_header(task, call->arg[0], &header);
    if (halves < 0)
        return halves;
    if (header.pid && header.pid != task->tid)
        return -EPERM;
    if (task_read(task, call->arg[1], data, (size_t)halves * sizeof(*data)))
        return -EFAULT;
    return creds_set_capabilities(&task->caller.creds, data[0].effective | (uint64_t)data[1].effective << 32,
                                  data[0].permitted | (uint64_t)data[1].permitted << 32,
                                  data[0].inheritable | (uint64_t)data[1].inheritable << 32);
}
