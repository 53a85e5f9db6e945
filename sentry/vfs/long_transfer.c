#include "sentry/vfs/long_transfer.h"

#include "base/memory.h"

struct hold {
    struct map_node node;
    const void *object;
    const struct caller *owner;
};

struct long_transfer {
    struct hold holds[2];
};

/* By the object's address. */
static struct map holds;

struct long_transfer *long_transfer_begin(const struct caller *owner, const struct file *position_of,
                                          const struct inode *written)
{
    struct long_transfer *transfer = memory_alloc(sizeof(*transfer));
    const void *objects[] = {position_of, written};
    for (size_t i = 0; transfer && i < ARRAY_SIZE(objects); i++) {
        transfer->holds[i] = (struct hold){.object = objects[i], .owner = owner};
        if (objects[i])
            map_insert(&holds, &transfer->holds[i].node, hash_number((uintptr_t)objects[i]));
    }
    return transfer;
}

void long_transfer_end(struct long_transfer *transfer)
{
    if (!transfer)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(transfer->holds); i++)
        if (transfer->holds[i].object)
            map_remove(&holds, &transfer->holds[i].node);
    memory_free(transfer);
    wait_queue_wake(&file_busy_queue, EVENTS_ALL);
}

static bool is_held(const struct caller *caller, const void *object)
{
    const struct hold *hold =
        holds.count ? map_first(&holds, hash_number((uintptr_t)object), struct hold, node) : NULL;
    return hold && hold->owner != caller;
}

bool long_transfer_holds_position(const struct caller *caller, const struct file *file)
{
    return is_held(caller, file);
}

bool long_transfer_holds_inode(const struct caller *caller, const struct inode *inode)
{
    return is_held(caller, inode);
}
