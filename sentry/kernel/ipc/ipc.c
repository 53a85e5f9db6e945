#include "sentry/kernel/ipc/ipc.h"

#include <errno.h>
#include <limits.h>

#define INDEXES 32768
#define MIN_INDEX_CYCLE 64

int ipc_check_access(const struct ipc_object *object, const struct creds *creds, int access)
{
    const struct ipc_perm *permissions = &object->permissions;
    bool owner = creds->user.effective == permissions->uid || creds->user.effective == permissions->cuid;
    bool member = creds_in_group(creds, permissions->gid) || creds_in_group(creds, permissions->cgid);
    int granted = (int)permissions->mode >> (owner ? 6 : member ? 3 : 0);
    return access & ~granted & 7 && !creds_capable(creds, CAP_IPC_OWNER) ? -EACCES : 0;
}

int ipc_check_owner(const struct ipc_object *object, const struct creds *creds)
{
    uid_t user = creds->user.effective;
    return user == object->permissions.uid || user == object->permissions.cuid ||
                   creds_capable(creds, CAP_SYS_ADMIN)
               ? 0
               : -EPERM;
}

int ipc_set(struct ipc_object *object, const struct creds *creds, const struct ipc_perm *wanted)
{
    int err = ipc_check_owner(object, creds);
    if (err || wanted->uid == (uid_t)-1 || wanted->gid == (gid_t)-1)
        return err ? err : -EINVAL;
    object->permissions.uid = wanted->uid;
    object->permissions.gid = wanted->gid;
    object->permissions.mode = (object->permissions.mode & ~ACCESSPERMS) | (wanted->mode & ACCESSPERMS);
    object->changed = time(NULL);
    return 0;
}

int ipc_find_key(const struct ipc_table *table, const struct creds *creds, key_t key, int flags,
                 struct ipc_object **out)
{
    *out = NULL;
    if (key != IPC_PRIVATE) {
        map_for_each_match (object, &table->by_key, hash_number((uint32_t)key), struct ipc_object, key_node) {
            /* A removed segment has lost its key. */
            if (object->permissions.__key != key)
                continue;
            *out = object;
            return flags & IPC_CREAT && flags & IPC_EXCL
                       ? -EEXIST
                       : ipc_check_access(object, creds, flags >> 6 | flags >> 3 | flags);
        }
        if (!(flags & IPC_CREAT))
            return -ENOENT;
    }
    return table->by_id.count < table->maximum ? 0 : -ENOSPC;
}

struct ipc_object *ipc_at(const struct ipc_table *table, int index)
{
    return index < 0
               ? NULL
               : map_first(&table->by_id, hash_number((uint64_t)index % INDEXES), struct ipc_object, node);
}

struct ipc_object *ipc_find(const struct ipc_table *table, int id)
{
    struct ipc_object *object = ipc_at(table, id);
    return object && object->id == id ? object : NULL;
}

int ipc_highest_index(const struct ipc_table *table)
{
    int highest = 0;
    list_for_each (object, &table->objects, struct ipc_object, link)
        highest = MAX(highest, object->id % INDEXES);
    return highest;
}

/* Indexes go round in a range that grows with the table, since ipcs tries each up to the highest. */
static int next_id(struct ipc_table *table)
{
    int cycle = MIN(MAX((int)table->by_id.count * 3 / 2, MIN_INDEX_CYCLE), INDEXES);
    for (;; table->next_index++) {
        if (table->next_index >= cycle) {
            table->next_index = 0;
            table->sequence = (table->sequence + 1) % (INT_MAX / INDEXES);
        }
        if (!ipc_at(table, table->next_index))
            return table->sequence * INDEXES + table->next_index++;
    }
}

int ipc_add(struct ipc_table *table, struct ipc_object *object, const struct creds *creds, key_t key,
            int flags)
{
    object->id = next_id(table);
    object->permissions = (struct ipc_perm){.__key = key, .mode = (mode_t)flags & ACCESSPERMS};
    object->permissions.uid = object->permissions.cuid = creds->user.effective;
    object->permissions.gid = object->permissions.cgid = creds->group.effective;
    object->changed = time(NULL);
    list_append(&table->objects, &object->link);
    map_insert(&table->by_id, &object->node, hash_number((uint64_t)object->id % INDEXES));
    /* Private objects get hashes of their own, which no key has. */
    map_insert(&table->by_key, &object->key_node,
               hash_number(key == IPC_PRIVATE ? (uint64_t)(object->id + 1) << 32 : (uint32_t)key));
    return object->id;
}

void ipc_remove(struct ipc_table *table, struct ipc_object *object)
{
    list_remove(&object->link);
    map_remove(&table->by_id, &object->node);
    map_remove(&table->by_key, &object->key_node);
}
