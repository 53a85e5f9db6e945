/*
 * System V semaphores, kept wholly in the sentry. A set is freed once it is removed and no call waits on it.
 * Linux: ipc/sem.c.
 */
#pragma once

#include <sys/sem.h>

#include "sentry/kernel/ipc/ipc.h"

#define SEMAPHORES_PER_SET 32000
#define SEMAPHORE_MAX_VALUE 32767
#define SEMAPHORE_MAX_OPERATIONS 500

struct semaphore {
    int value;
    pid_t last_user;
    int waiting_for_more, waiting_for_zero;
};

struct semaphore_set {
    struct ipc_object object;
    unsigned references; /* the table's, and those of calls that wait */
    bool removed;
    time_t operated;
    struct list undos;
    struct wait_queue queue;
    size_t count;
    struct semaphore semaphores[];
};

extern struct ipc_table semaphore_sets;

static inline struct semaphore_set *semaphore_set_of(struct ipc_object *object)
{
    return object ? container_of(object, struct semaphore_set, object) : NULL;
}

/* Returns the id or -ENOMEM. */
int semaphore_set_create(const struct creds *creds, key_t key, int flags, size_t count);
void semaphore_set_remove(struct semaphore_set *set);
void semaphore_set_put(struct semaphore_set *set);

/*
 * Does all the operations or none. Returns 0 or -errno; with -EAGAIN, `*blocked` is the one that has to wait.
 */
int semaphores_operate(struct process *process, struct semaphore_set *set, const struct sembuf *operations,
                       size_t count, const struct sembuf **blocked);
/* SETVAL, which also cancels what was to be undone. */
void semaphore_assign(struct process *process, struct semaphore_set *set, size_t index, int value);
/* Applies the SEM_UNDO adjustments of a process that has exited. */
void semaphores_undo(struct process *process);
