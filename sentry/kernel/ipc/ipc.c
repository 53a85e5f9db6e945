#include "sentry/kernel/ipc/ipc.h"

#include <errno.h>
#include <limits.h>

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
        list_for_each (object, &table->objects, struct ipc_object, link) {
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

struct ipc_object *ipc_find(const struct ipc_table *table, int id)
{
    return map_first(&table->by_id, hash_number((uint64_t)id), struct ipc_object, node);
}

struct ipc_object *ipc_at(const struct ipc_table *table, int index)
{
    int position = 0;
    list_for_each (object, &table->objects, struct ipc_object, link)
        if (position++ == index)
            return object;
    return NULL;
}

int ipc_add(struct ipc_table *table, struct ipc_object *object, const struct creds *creds, key_t key,
            int flags)
{
    do {
        object->id = table->next_id;
        table->next_id = object->id == INT_MAX ? 0 : object->id + 1;
    } while (ipc_find(table, object->id));
    object->permissions = (struct ipc_perm){.__key = key, .mode = (mode_t)flags & ACCESSPERMS};
    object->permissions.uid = object->permissions.cuid = creds->user.effective;
    object->permissions.gid = object->permissions.cgid = creds->group.effective;
    object->changed = time(NULL);
    list_append(&table->objects, &object->link);
    map_insert(&table->by_id, &object->node, hash_number((uint64_t)object->id));
    return object->id;
}

void ipc_remove(struct ipc_table *table, struct ipc_object *object)
{
    list_remove(&object->link);
    map_remove(&table->by_id, &object->node);
}
