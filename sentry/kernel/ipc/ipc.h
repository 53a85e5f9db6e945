/*
 * What System V shared memory, semaphores and message queues have in common: keys, ids and permissions. An id
 * is an index in its table plus a multiple of 32,768, so that a reused index gives a new id. Linux:
 * ipc/util.c.
 */
#pragma once

#include <sys/ipc.h>

#include "sentry/kernel/task.h"

struct ipc_object {
    struct list link;
    struct map_node node, key_node;
    int id;
    struct ipc_perm permissions;
    time_t changed;
};

struct ipc_table {
    struct list objects;
    struct map by_id, by_key; /* the first by the index in the id */
    size_t maximum;
    int next_index, sequence;
};

#define IPC_TABLE_INIT(name, limit) \
    { \
        .objects = LIST_INIT((name).objects), .maximum = (limit) \
    }

/*
 * The lookup of shmget, semget and msgget. Returns 0 with `*out` NULL if the caller is to make the object, or
 * -errno.
 */
int ipc_find_key(const struct ipc_table *table, const struct creds *creds, key_t key, int flags,
                 struct ipc_object **out);
/* Returns the new id. */
int ipc_add(struct ipc_table *table, struct ipc_object *object, const struct creds *creds, key_t key,
            int flags);
void ipc_remove(struct ipc_table *table, struct ipc_object *object);
/* NULL if there is none. */
struct ipc_object *ipc_find(const struct ipc_table *table, int id);
/* The object at an index, for SHM_STAT and its kin. An id stands for its index. */
struct ipc_object *ipc_at(const struct ipc_table *table, int index);
/* Zero for an empty table. */
int ipc_highest_index(const struct ipc_table *table);

/* `access` is R_OK, W_OK and X_OK. Returns 0 or -EACCES. */
int ipc_check_access(const struct ipc_object *object, const struct creds *creds, int access);
/* Returns 0 or -EPERM. */
int ipc_check_owner(const struct ipc_object *object, const struct creds *creds);
/* IPC_SET. Returns 0 or -errno. */
int ipc_set(struct ipc_object *object, const struct creds *creds, const struct ipc_perm *wanted);
