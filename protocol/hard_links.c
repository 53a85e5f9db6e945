#include "protocol/hard_links.h"

#include <errno.h>
#include <string.h>

#include "base/memory.h"

struct first_name {
    struct map_node node;
    struct first_name *older;
    struct files_status status;
    char path[];
};

/* All of the status counts, since the tree may change meanwhile and an inode number be used again. */
static uint64_t hash_status(const struct files_status *status)
{
    return hash_bytes(0, status, sizeof(*status));
}

const char *hard_links_find(const struct hard_links *table, const struct files_status *status)
{
    if (status->links < 2)
        return NULL;
    uint64_t hash = hash_status(status);
    map_for_each_match (first, &table->by_inode, hash, struct first_name, node)
        if (first->status.device == status->device && first->status.inode == status->inode)
            return first->path;
    return NULL;
}

int hard_links_add(struct hard_links *table, const struct files_status *status, const char *path)
{
    if (status->links < 2)
        return 0;
    size_t size = strlen(path) + 1;
    struct first_name *first = memory_alloc(sizeof(*first) + size);
    if (!first)
        return -ENOMEM;
    first->older = table->newest;
    first->status = *status;
    memcpy(first->path, path, size);
    table->newest = first;
    map_insert(&table->by_inode, &first->node, hash_status(status));
    return 0;
}

void hard_links_free(struct hard_links *table)
{
    for (struct first_name *first = table->newest, *older; first; first = older) {
        older = first->older;
        memory_free(first);
    }
    map_destroy(&table->by_inode);
    *table = (struct hard_links){0};
}
