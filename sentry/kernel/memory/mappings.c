#include "sentry/kernel/memory/mappings.h"

#include <limits.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/memory.h"

#define MAX_REMEMBERED 4096

struct record {
    struct mapped_file file;
    dev_t host_device;
    uint64_t host_inode;
    struct map_node node;
    struct list link;
};

static struct map by_host_identity;
static struct list by_age = LIST_INIT(by_age);

static struct record *find(dev_t host_device, uint64_t host_inode)
{
    map_for_each_match (record, &by_host_identity, hash_number(host_inode), struct record, node)
        if (record->host_device == host_device && record->host_inode == host_inode)
            return record;
    return NULL;
}

static void forget(struct record *record)
{
    if (!record)
        return;
    map_remove(&by_host_identity, &record->node);
    list_remove(&record->link);
    memory_free(record);
}

static void remember(struct mapped_file file, size_t length, int host_fd)
{
    struct statx host;
    if (statx(host_fd, "", AT_EMPTY_PATH, STATX_INO, &host))
        return;
    struct record *record = memory_alloc(sizeof(*record) + length + 1);
    if (!record)
        return;
    record->file = (struct mapped_file){memcpy(record + 1, file.path, length), file.device, file.inode};

    dev_t device = makedev(host.stx_dev_major, host.stx_dev_minor);
    forget(find(device, host.stx_ino));
    if (by_host_identity.count == MAX_REMEMBERED)
        forget(list_first(&by_age, struct record, link));
    record->host_device = device;
    record->host_inode = host.stx_ino;
    map_insert(&by_host_identity, &record->node, hash_number(host.stx_ino));
    list_append(&by_age, &record->link);
}

void mappings_remember(struct caller *caller, const struct file *file, int host_fd)
{
    char path[PATH_MAX];
    int length = path_describe(&file->path, &caller->fs->root->path, path);
    if (length >= 0)
        remember((struct mapped_file){path, file->inode->device, file->inode->number}, (size_t)length,
                 host_fd);
}

void mappings_remember_copy(dev_t host_device, uint64_t host_inode, int copy_fd)
{
    const struct record *original = find(host_device, host_inode);
    if (original)
        remember(original->file, strlen(original->file.path), copy_fd);
}

const struct mapped_file *mappings_find(dev_t host_device, uint64_t host_inode)
{
    const struct record *record = find(host_device, host_inode);
    return record ? &record->file : NULL;
}
