#include "sentry/vfs/fd_table.h"

#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "sentry/vfs/lock.h"

int fd_table_grow(struct fd_table *table, int fd)
{
    if (fd < table->size)
        return 0;
    int size = MAX(table->size, 32);
    while (size <= fd)
        size *= 2;
    struct fd_entry *entries = memory_resize(table->entries, (size_t)size * sizeof(*entries));
    if (!entries)
        return -ENOMEM;
    memset(entries + table->size, 0, (size_t)(size - table->size) * sizeof(*entries));
    table->entries = entries;
    table->size = size;
    return 0;
}

static void note_change(struct fd_table *table)
{
    static uint64_t last_version;
    table->version = ++last_version;
}

struct fd_table *fd_table_create(const struct fd_table *from)
{
    struct fd_table *table = memory_alloc(sizeof(*table));
    if (!table)
        return NULL;
    table->references = 1;
    memset(table->closed, 0xff, sizeof(table->closed));
    note_change(table);
    for (int fd = from ? from->size - 1 : -1; fd >= 0; fd--) {
        const struct fd_entry *entry = &from->entries[fd];
        if (!entry->file)
            continue;
        if (fd_table_grow(table, fd)) {
            fd_table_put(table);
            return NULL;
        }
        fd_table_set(table, fd, entry->file, entry->close_on_exec);
    }
    return table;
}

void fd_table_put(struct fd_table *table)
{
    if (!table || --table->references)
        return;
    for (int fd = 0; fd < table->size; fd++)
        fd_table_close(table, fd);
    memory_free(table->entries);
    memory_free(table);
}

struct fd_entry *fd_table_entry(const struct fd_table *table, int fd)
{
    return fd >= 0 && fd < table->size && table->entries[fd].file ? &table->entries[fd] : NULL;
}

int fd_table_reserve(struct fd_table *table, int minimum, int limit)
{
    int fd = MAX(minimum, table->first_free);
    while (fd_table_entry(table, fd))
        fd++;
    if (minimum <= table->first_free)
        table->first_free = fd;
    if (fd >= limit)
        return -EMFILE;
    int err = fd_table_grow(table, fd);
    return err ? err : fd;
}

void fd_table_set(struct fd_table *table, int fd, struct file *file, bool close_on_exec)
{
    table->entries[fd] = (struct fd_entry){file_get(file), close_on_exec};
    note_change(table);
}

int fd_table_close(struct fd_table *table, int fd)
{
    struct fd_entry *entry = fd_table_entry(table, fd);
    if (!entry)
        return -EBADF;
    struct file *file = entry->file;
    entry->file = NULL;
    if (fd < FD_TABLE_TRACKED)
        table->closed[fd / 64] |= 1ULL << fd % 64;
    note_change(table);
    table->first_free = MIN(table->first_free, fd);
    if (!(file->flags & O_PATH))
        lock_release_all(file->inode, table);
    if (file->ops->flush)
        file->ops->flush(file, table);
    file_put(file);
    return 0;
}
