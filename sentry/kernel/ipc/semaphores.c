#include "sentry/kernel/ipc/semaphores.h"

#include <errno.h>
#include <stdlib.h>

#include "base/memory.h"

#define MAX_SETS 32000

/* What SEM_UNDO has to add to each semaphore of one set when one process exits. */
struct undo {
    struct list set_link, process_link;
    struct semaphore_set *set;
    int adjustments[];
};

struct ipc_table semaphore_sets = IPC_TABLE_INIT(semaphore_sets, MAX_SETS);

int semaphore_set_create(const struct creds *creds, key_t key, int flags, size_t count)
{
    struct semaphore_set *set = memory_alloc(sizeof(*set) + count * sizeof(*set->semaphores));
    if (!set)
        return -ENOMEM;
    set->references = 1;
    set->count = count;
    list_init(&set->undos);
    wait_queue_init(&set->queue);
    return ipc_add(&semaphore_sets, &set->object, creds, key, flags);
}

static void undo_destroy(struct undo *undo)
{
    list_remove(&undo->set_link);
    list_remove(&undo->process_link);
    memory_free(undo);
}

void semaphore_set_put(struct semaphore_set *set)
{
    if (!--set->references)
        memory_free(set);
}

void semaphore_set_remove(struct semaphore_set *set)
{
    list_for_each_safe (undo, &set->undos, struct undo, set_link)
        undo_destroy(undo);
    set->removed = true;
    wait_queue_destroy(&set->queue);
    ipc_remove(&semaphore_sets, &set->object);
    semaphore_set_put(set);
}

static struct undo *undo_for(struct process *process, struct semaphore_set *set)
{
    list_for_each (undo, &process->semaphore_undos, struct undo, process_link)
        if (undo->set == set)
            return undo;
    struct undo *undo = memory_alloc(sizeof(*undo) + set->count * sizeof(*undo->adjustments));
    if (undo) {
        undo->set = set;
        list_append(&set->undos, &undo->set_link);
        list_append(&process->semaphore_undos, &undo->process_link);
    }
    return undo;
}

/* `direction` is 1, or -1 to take the operation back. */
static void apply(struct semaphore_set *set, struct undo *undo, const struct sembuf *operation, int direction)
{
    set->semaphores[operation->sem_num].value += direction * operation->sem_op;
    if (undo && operation->sem_flg & SEM_UNDO)
        undo->adjustments[operation->sem_num] -= direction * operation->sem_op;
}

static int check_operation(const struct semaphore_set *set, const struct undo *undo,
                           const struct sembuf *operation)
{
    int value = set->semaphores[operation->sem_num].value;
    if (operation->sem_op ? value + operation->sem_op < 0 : value)
        return -EAGAIN;
    bool undo_overflows =
        undo && abs(undo->adjustments[operation->sem_num] - operation->sem_op) > SEMAPHORE_MAX_VALUE &&
        operation->sem_flg & SEM_UNDO;
    return value + operation->sem_op > SEMAPHORE_MAX_VALUE || undo_overflows ? -ERANGE : 0;
}

int semaphores_operate(struct process *process, struct semaphore_set *set, const struct sembuf *operations,
                       size_t count, const struct sembuf **blocked)
{
    struct undo *undo = NULL;
    for (size_t i = 0; i < count && !undo; i++)
        if (operations[i].sem_flg & SEM_UNDO && !(undo = undo_for(process, set)))
            return -ENOMEM;

    for (size_t done = 0; done < count; done++) {
        int err = check_operation(set, undo, &operations[done]);
        if (err) {
            *blocked = &operations[done];
            while (done--)
                apply(set, undo, &operations[done], -1);
            return err;
        }
        apply(set, undo, &operations[done], 1);
    }
    for (size_t i = 0; i < count; i++)
        set->semaphores[operations[i].sem_num].last_user = process->pid;
    set->operated = time(NULL);
    wait_queue_wake(&set->queue, EVENTS_ALL);
    return 0;
}

static void store(const struct process *process, struct semaphore_set *set, size_t index, int value)
{
    set->semaphores[index].value = value;
    set->semaphores[index].last_user = process->pid;
    wait_queue_wake(&set->queue, EVENTS_ALL);
}

void semaphore_assign(struct process *process, struct semaphore_set *set, size_t index, int value)
{
    list_for_each (undo, &set->undos, struct undo, set_link)
        undo->adjustments[index] = 0;
    set->object.changed = time(NULL);
    store(process, set, index, value);
}

void semaphores_undo(struct process *process)
{
    list_for_each_safe (undo, &process->semaphore_undos, struct undo, process_link) {
        for (size_t i = 0; i < undo->set->count; i++) {
            int value = undo->set->semaphores[i].value + undo->adjustments[i];
            if (undo->adjustments[i])
                store(process, undo->set, i, MIN(MAX(value, 0), SEMAPHORE_MAX_VALUE));
        }
        undo_destroy(undo);
    }
}
