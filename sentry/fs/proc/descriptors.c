/* /proc/PID/fd and /proc/PID/fdinfo. A key's item is the descriptor. */
#include <errno.h>
#include <inttypes.h>

#include "sentry/fs/proc/files.h"

static const struct task *settled_task(const struct synthetic_key *key)
{
    struct task *task = synthetic_task(key);
    if (task)
        stub_cache_settle_table(task);
    return task;
}

static const struct fd_entry *descriptor_of(const struct synthetic_key *key)
{
    const struct task *task = settled_task(key);
    return task ? fd_table_entry(task->files, (int)key->item) : NULL;
}

static int jump_to_descriptor(const struct synthetic_key *key, struct path *out)
{
    const struct fd_entry *descriptor = descriptor_of(key);
    if (!descriptor)
        return -ENOENT;
    *out = path_get(&descriptor->file->path);
    return 0;
}

/* The link's mode tells how the file is open. */
static void refresh_link(const struct synthetic_key *key, struct inode *inode)
{
    const struct fd_entry *descriptor = descriptor_of(key);
    inode->mode = S_IFLNK;
    inode->size = 64;
    if (descriptor && file_is_readable(descriptor->file))
        inode->mode |= S_IRUSR | S_IXUSR;
    if (descriptor && file_is_writable(descriptor->file))
        inode->mode |= S_IWUSR | S_IXUSR;
}

static int show_info(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    const struct fd_entry *descriptor = descriptor_of(key);
    if (!descriptor)
        return -ENOENT;
    struct file *file = descriptor->file;
    buffer_printf(out, "pos:\t%" PRId64 "\nflags:\t0%o\nmnt_id:\t%d\nino:\t%" PRIu64 "\n",
                  (int64_t)file->offset,
                  (unsigned)(file->flags | (descriptor->close_on_exec ? O_CLOEXEC : 0)), file->path.mount->id,
                  file->inode->number);
    if (!(file->flags & O_PATH) && file->ops->describe)
        file->ops->describe(file, out);
    return 0;
}

static const struct synthetic_entry descriptor_entries[] = {
    [PROC_FD_LINKS] = {.mode = SYNTHETIC_LINK,
                       .private = true,
                       .jump = jump_to_descriptor,
                       .refresh = refresh_link},
    [PROC_FD_INFO] = {.mode = SYNTHETIC_FILE, .private = true, .show = show_info},
};

void proc_offer_descriptors(struct synthetic_scan *scan, struct synthetic_key child)
{
    const struct task *task = settled_task(&child);
    child.entry = &descriptor_entries[child.entry->variant];
    for (int fd = 0; task && fd < task->files->size; fd++)
        if (fd_table_entry(task->files, fd))
            synthetic_offer_number(scan, fd, &child);
}

bool proc_find_descriptor(int fd, struct synthetic_key *child)
{
    child->entry = &descriptor_entries[child->entry->variant];
    child->item = (size_t)fd;
    return descriptor_of(child);
}
