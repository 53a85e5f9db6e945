/* System V semaphores. */
#include "sentry/kernel/ipc/semaphores.h"

#include "base/memory.h"
#include "sentry/syscalls/handlers.h"

/* A semop that waits. It keeps the set, to learn of its removal, and is counted for GETNCNT or GETZCNT. */
struct semaphore_wait {
    struct semaphore_set *set;
    int *counter;
};

long sys_semget(struct task *task, const struct call *call)
{
    int count = call->arg[1];
    struct ipc_object *found = NULL;
    int err = count < 0 || count > SEMAPHORES_PER_SET
                  ? -EINVAL
                  : ipc_find_key(&semaphore_sets, &task->caller.creds, call->arg[0], call->arg[2], &found);
    if (found && err != -EEXIST && (size_t)count > semaphore_set_of(found)->count)
        return -EINVAL;
    if (err || found)
        return err ? err : found->id;
    return count ? semaphore_set_create(&task->caller.creds, call->arg[0], call->arg[2], (size_t)count)
                 : -EINVAL;
}

static void release_wait(void *data)
{
    struct semaphore_wait *wait = data;
    --*wait->counter;
    semaphore_set_put(wait->set);
    memory_free(wait);
}

static long wait_for(struct task *task, struct semaphore_set *set, const struct sembuf *blocked)
{
    struct semaphore *semaphore = &set->semaphores[blocked->sem_num];
    struct semaphore_wait *wait = memory_alloc(sizeof(*wait));
    if (!wait)
        return -ENOMEM;
    *wait = (struct semaphore_wait){set, blocked->sem_op ? &semaphore->waiting_for_more
                                                         : &semaphore->waiting_for_zero};
    ++*wait->counter;
    set->references++;
    if (task->state.data)
        release_wait(task->state.data);
    task->state.data = wait;
    task->state.release = release_wait;
    return task_wait(task, &set->queue, EVENTS_ALL, -ERESTARTNOHAND);
}

static long operate(struct task *task, const struct call *call, int64_t timeout)
{
    struct sembuf operations[SEMAPHORE_MAX_OPERATIONS];
    const struct semaphore_wait *earlier = task->state.data;
    size_t count = (unsigned)call->arg[2];
    if (earlier && earlier->set->removed)
        return -EIDRM;
    if (!count || count > ARRAY_SIZE(operations))
        return count ? -E2BIG : -EINVAL;
    if (task_read(task, call->arg[1], operations, count * sizeof(*operations)))
        return -EFAULT;
    struct semaphore_set *set = semaphore_set_of(ipc_find(&semaphore_sets, call->arg[0]));
    if (!set)
        return -EINVAL;

    int access = R_OK;
    for (size_t i = 0; i < count; i++) {
        if (operations[i].sem_num >= set->count)
            return -EFBIG;
        access = operations[i].sem_op ? W_OK : access;
    }
    const struct sembuf *blocked = operations;
    int err = ipc_check_access(&set->object, &task->caller.creds, access);
    if (!err)
        err = semaphores_operate(task->process, set, operations, count, &blocked);
    if (err != -EAGAIN || blocked->sem_flg & IPC_NOWAIT || !task_deadline(task, timeout))
        return err;
    return wait_for(task, set, blocked);
}

long sys_semop(struct task *task, const struct call *call)
{
    return operate(task, call, TIME_NEVER);
}

long sys_semtimedop(struct task *task, const struct call *call)
{
    int64_t timeout;
    int err = guest_timeout_read(task, call->arg[3], &timeout);
    return err ? err : operate(task, call, timeout);
}

static unsigned short values[SEMAPHORES_PER_SET];

static long set_all(struct task *task, struct semaphore_set *set, guest_address from)
{
    if (task_read(task, from, values, set->count * sizeof(*values)))
        return -EFAULT;
    for (size_t i = 0; i < set->count; i++)
        if (values[i] > SEMAPHORE_MAX_VALUE)
            return -ERANGE;
    for (size_t i = 0; i < set->count; i++)
        semaphore_assign(task->process, set, i, values[i]);
    return 0;
}

static long control_values(struct task *task, struct semaphore_set *set, size_t index, int command,
                           uint64_t argument)
{
    int err = ipc_check_access(&set->object, &task->caller.creds,
                               command == SETVAL || command == SETALL ? W_OK : R_OK);
    if (err || command == SETALL)
        return err ? err : set_all(task, set, argument);
    if (command == GETALL) {
        for (size_t i = 0; i < set->count; i++)
            values[i] = (unsigned short)set->semaphores[i].value;
        return task_write(task, argument, values, set->count * sizeof(*values));
    }
    if (index >= set->count)
        return -EINVAL;
    const struct semaphore *semaphore = &set->semaphores[index];
    switch (command) {
    case GETVAL:
        return semaphore->value;
    case GETPID:
        return semaphore->last_user;
    case GETNCNT:
        return semaphore->waiting_for_more;
    case GETZCNT:
        return semaphore->waiting_for_zero;
    case SETVAL:
        if ((unsigned)argument > SEMAPHORE_MAX_VALUE)
            return -ERANGE;
        semaphore_assign(task->process, set, index, (int)argument);
        return 0;
    default:
        return -EINVAL;
    }
}

/* Linux's SEMUSZ, which IPC_INFO reports and nothing uses. */
#define UNDO_RECORD_BYTES 20

/* Returns the highest index that SEM_STAT takes. */
static long put_overview(struct task *task, int command, guest_address to)
{
    int maximum = (int)semaphore_sets.maximum, total = maximum * SEMAPHORES_PER_SET,
        sets = (int)semaphore_sets.by_id.count;
    struct seminfo info = {total,
                           maximum,
                           total,
                           total,
                           SEMAPHORES_PER_SET,
                           SEMAPHORE_MAX_OPERATIONS,
                           SEMAPHORE_MAX_OPERATIONS,
                           command == SEM_INFO ? sets : UNDO_RECORD_BYTES,
                           SEMAPHORE_MAX_VALUE,
                           SEMAPHORE_MAX_VALUE};
    if (command == SEM_INFO) {
        info.semaem = 0;
        list_for_each (set, &semaphore_sets.objects, struct semaphore_set, object.link)
            info.semaem += (int)set->count;
    }
    return task_write(task, to, &info, sizeof(info)) ? -EFAULT : ipc_highest_index(&semaphore_sets);
}

long sys_semctl(struct task *task, const struct call *call)
{
    const struct creds *creds = &task->caller.creds;
    int id = call->arg[0], command = call->arg[2];
    if (command == IPC_INFO || command == SEM_INFO)
        return put_overview(task, command, call->arg[3]);
    bool by_index = command == SEM_STAT || command == SEM_STAT_ANY;
    struct semaphore_set *set =
        semaphore_set_of(by_index ? ipc_at(&semaphore_sets, id) : ipc_find(&semaphore_sets, id));
    if (!set)
        return -EINVAL;
    struct semid_ds status = {.sem_perm = set->object.permissions,
                              .sem_otime = set->operated,
                              .sem_ctime = set->object.changed,
                              .sem_nsems = set->count};
    if (command == IPC_SET)
        return task_read(task, call->arg[3], &status, sizeof(status))
                   ? -EFAULT
                   : ipc_set(&set->object, creds, &status.sem_perm);
    if (command == IPC_STAT || by_index) {
        int err = command == SEM_STAT_ANY ? 0 : ipc_check_access(&set->object, creds, R_OK);
        err = err ? err : task_write(task, call->arg[3], &status, sizeof(status));
        return err || !by_index ? err : set->object.id;
    }
    if (command != IPC_RMID)
        return control_values(task, set, (unsigned)call->arg[1], command, call->arg[3]);
    int err = ipc_check_owner(&set->object, creds);
    if (!err)
        semaphore_set_remove(set);
    return err;
}
